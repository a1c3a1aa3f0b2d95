// Memory for heap pages. Most need about a block's worth, and get it from slabs: memory from malloc
// costs two page faults for each heap page.
#pragma once

#include <span>
#include <vector>

#include "base/buffer.h"

namespace walsift {

class PageFrames {
 public:
  // A full page with its line pointers, and room for a few updates.
  static constexpr std::size_t kFrameSize = 9 << 10;

  // It takes at most a quarter of `budget` ahead of need.
  explicit PageFrames(std::size_t budget);

  // At least `size` bytes.
  std::span<std::uint8_t> allocate(std::size_t size);
  void release(std::span<std::uint8_t> memory);

 private:
  void add_slab();

  std::size_t max_slab_frames_;
  std::size_t frame_count_ = 0;
  std::vector<Buffer> slabs_;
  std::vector<std::uint8_t*> free_;
};

}  // namespace walsift
