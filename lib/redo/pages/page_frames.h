// Memory for heap pages, in frames from slabs and in their halves, quarters and so on. With malloc a whole
// page costs two page faults, and freeing any costs a cache miss for each of its neighbours.
#pragma once

#include <array>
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

  std::size_t slab_memory() const { return frame_count_ * kFrameSize; }

 private:
  static constexpr std::size_t kHalvings = 6;

  // A piece of level n is a frame that has been halved n times.
  static std::size_t level_for(std::size_t size);
  void push(std::size_t level, std::uint8_t* piece);
  std::uint8_t* pop(std::size_t level);
  void refill(std::size_t level);
  void join_neighbours();
  void add_slab();

  std::size_t max_slab_frames_;
  std::size_t frame_count_ = 0;
  std::size_t released_ = 0;  // bytes, since neighbours were last joined
  std::vector<Buffer> slabs_;
  std::array<std::uint8_t*, kHalvings + 1>
      free_{};  // by level; each piece starts with the next one's address
};

}  // namespace walsift
