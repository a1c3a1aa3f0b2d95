#include "redo/values/log_segment.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "base/crc32c.h"
#include "base/error.h"

namespace walsift {

void throw_damaged_store(const std::string& path, const std::string& cause) {
  throw Error(fmt::format("\"{}\"", path), "the store of large values is damaged: " + cause,
              "Restore the export's folder. Or remove the files toast* beside this one: the values then come "
              "from a base backup and the WAL since.");
}

File& LogSegment::file() {
  if (!file_) file_ = path_.empty() ? File::temporary() : File::edit(path_);
  return *file_;
}

void LogSegment::add_block(std::uint64_t offset, Block block) {
  const std::unique_lock lock(mutex_);
  blocks_.emplace(offset, std::move(block));
}

LogSegment::Block LogSegment::remove_block(std::uint64_t offset) {
  const std::unique_lock lock(mutex_);
  return std::move(blocks_.extract(offset).mapped());
}

void LogSegment::read(std::uint64_t offset, std::uint32_t crc, std::span<std::uint8_t> into) const {
  for (std::size_t done = 0; done < into.size();) done += read_some(offset + done, into.subspan(done));
  if (!path_.empty() && crc32c(into) != crc) {
    throw_damaged_store(path_,
                        fmt::format("the {} bytes at offset {} have a wrong checksum", into.size(), offset));
  }
}

// Blocks leave in the order in which they came, so the file has all that lies before the first.
std::size_t LogSegment::read_some(std::uint64_t offset, std::span<std::uint8_t> into) const {
  std::shared_lock lock(mutex_);
  const auto next = blocks_.upper_bound(offset);
  if (next != blocks_.end()) into = into.first(std::min<std::size_t>(into.size(), next->first - offset));
  if (next == blocks_.begin()) {
    lock.unlock();
    file_.value().read_exactly(offset, into);
    return into.size();
  }
  const auto& [start, block] = *std::prev(next);
  if (offset - start + into.size() > block_size_) throw_damaged_store(path_, "a value lies beyond its end");
  std::memcpy(into.data(), block.get() + (offset - start), into.size());
  return into.size();
}

Bytes LoggedValue::read(Arena& into) const {
  const std::span value(into.allocate(size_), size_);
  std::size_t done = 0;
  for (const Piece& piece : pieces_) {
    piece.segment->read(piece.offset, piece.crc, value.subspan(done, piece.size));
    done += piece.size;
  }
  return value;
}

}  // namespace walsift
