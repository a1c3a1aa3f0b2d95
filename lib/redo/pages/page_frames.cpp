#include "redo/pages/page_frames.h"

#include <algorithm>

#include "base/fresh_memory.h"

namespace walsift {
namespace {

constexpr std::size_t kMinSlabFrames = 4;
// So few that their zeros are still in the cache when they are filled.
constexpr std::size_t kMaxSlabFrames = 28;

}  // namespace

PageFrames::PageFrames(std::size_t budget)
    : max_slab_frames_(std::clamp(budget / 4 / kFrameSize, kMinSlabFrames, kMaxSlabFrames)) {}

std::span<std::uint8_t> PageFrames::allocate(std::size_t size) {
  if (size == 0) return {};
  if (size <= kFrameSize / 2 || size > kFrameSize) return {new std::uint8_t[size], size};
  if (free_.empty()) add_slab();
  std::uint8_t* const frame = free_.back();
  free_.pop_back();
  return {frame, kFrameSize};
}

void PageFrames::release(std::span<std::uint8_t> memory) {
  if (memory.size() == kFrameSize) {
    free_.push_back(memory.data());
  } else {
    delete[] memory.data();
  }
}

// Slabs double in size, so that a short run takes little.
void PageFrames::add_slab() {
  const std::size_t count = std::clamp(frame_count_, kMinSlabFrames, max_slab_frames_);
  std::uint8_t* const start = slabs_.emplace_back().prepare(count * kFrameSize);
  prefault({start, count * kFrameSize});
  frame_count_ += count;
  if (free_.capacity() < frame_count_) free_.reserve(2 * frame_count_);  // so that `release` cannot fail
  for (std::size_t frame = count; frame-- > 0;) free_.push_back(start + frame * kFrameSize);
}

}  // namespace walsift
