// Room on disk for what does not fit in memory.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/buffer.h"
#include "base/file.h"

namespace walsift {

// Keeps pieces of memory in a temporary file, which it makes on first use. Released room is used again.
class SpillFile {
 public:
  struct Extent {
    std::uint64_t offset = 0;
    std::uint32_t size = 0;  // 0 for none
  };

  Extent write(Bytes bytes);
  // Replaces what `into` holds.
  void read(Extent extent, Buffer& into) const;
  void release(Extent extent);

 private:
  std::uint64_t tail_start() const { return end_ - tail_.size(); }
  void write_tail();

  std::optional<File> file_;
  std::uint64_t end_ = 0;
  Buffer tail_;  // small pieces at the end, which cost far less when they are written together
  std::array<std::vector<std::uint64_t>, 33> free_;  // offsets, by the power of two of their room
};

}  // namespace walsift
