#include "storage/archive/unpacked_segments.h"

#include <algorithm>

#include "storage/cache/file_stamp.h"
#include "storage/io/digest_check.h"

namespace walsift {
namespace {

constexpr std::size_t kUnpackedBytes = std::size_t{256} << 20;

std::optional<FileExtent> unpack_segment(const WalFile& file, std::size_t size) try {
  file.prefetch();
  Input input = file.open();
  Buffer content;
  content.prepare(size);
  const std::span<std::uint8_t> room(content.data(), size);
  std::uint8_t excess = 0;
  if (input.read(room) != size || input.read({&excess, 1}) > 0) return std::nullopt;
  if (!file.sha1().empty()) check_digest(room, input.path(), "SHA1", std::string(file.sha1()));
  auto copy = std::make_shared<File>(File::temporary());
  copy->write(room);
  return FileExtent{.path = file.extent.path, .file = std::move(copy), .size = size};
} catch (const Interruption&) {
  throw;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

// One is unpacked at a time, which bounds the memory.
std::optional<FileExtent> UnpackedSegments::find(const WalFile& file, std::size_t size) {
  const std::lock_guard lock(mutex_);
  const std::optional<CacheKey> stamp = stamp_of(file);
  const auto known =
      std::ranges::find_if(kept_, [&](const auto& entry) { return stamp && entry.first == stamp->text; });
  if (known != kept_.end()) {
    std::rotate(kept_.begin(), known, std::next(known));
    return kept_.front().second;
  }
  std::optional<FileExtent> copy = unpack_segment(file, size);
  if (!copy || !stamp || stamp_of(file) != stamp) return copy;
  kept_.emplace_front(stamp->text, *copy);
  if (kept_.size() > std::max<std::size_t>(kUnpackedBytes / size, 2)) kept_.pop_back();
  return copy;
}

}  // namespace walsift
