// One file of a log of large values, and the handle by which any thread reads a value from such files.
#pragma once

#include <cstdlib>
#include <map>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <string>
#include <vector>

#include "base/arena.h"
#include "base/file.h"

namespace walsift {

// Throws the Error for a file of an export's large values that is not as it was written.
[[noreturn]] void throw_damaged_store(const std::string& path, const std::string& cause);

// The newest bytes lie in blocks in memory, and all others in the file. Any thread may read. Only the log's
// own thread adds and removes blocks.
class LogSegment {
 public:
  using Block = std::unique_ptr<std::uint8_t, decltype(&std::free)>;

  // With an empty path the file is temporary, and is not made until `file` is called.
  LogSegment(std::string path, std::size_t block_size) : path_(std::move(path)), block_size_(block_size) {}

  // Temporary segments have no checksums, and ignore `crc`.
  void read(std::uint64_t offset, std::uint32_t crc, std::span<std::uint8_t> into) const;

  const std::string& path() const { return path_; }
  File& file();
  // A block holds the bytes from `offset` on, up to the next block and for no more than the block size.
  void add_block(std::uint64_t offset, Block block);
  Block remove_block(std::uint64_t offset);

 private:
  std::size_t read_some(std::uint64_t offset, std::span<std::uint8_t> into) const;

  const std::string path_;
  const std::size_t block_size_;
  std::optional<File> file_;
  mutable std::shared_mutex mutex_;  // for the blocks
  std::map<std::uint64_t, Block> blocks_;
};

// A whole value, as it was when it was looked up. It stays readable when the value is forgotten or moved,
// until the next `release` of a store that outlasts the run.
class LoggedValue {
 public:
  void add(std::shared_ptr<const LogSegment> segment, std::uint64_t offset, std::uint32_t size,
           std::uint32_t crc) {
    pieces_.push_back({std::move(segment), offset, size, crc});
    size_ += size;
  }

  Bytes read(Arena& into) const;

 private:
  struct Piece {
    std::shared_ptr<const LogSegment> segment;
    std::uint64_t offset;
    std::uint32_t size, crc;
  };

  std::vector<Piece> pieces_;
  std::size_t size_ = 0;
};

}  // namespace walsift
