#include "redo/pages/page_frames.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>

namespace walsift {
namespace {

constexpr std::size_t kHugePageSize = std::size_t{2} << 20;
constexpr std::size_t kMinSlabSize = 4 * PageFrames::kFrameSize;

}  // namespace

PageFrames::PageFrames(std::size_t budget)
    : max_slab_size_(std::clamp(budget / 4, kMinSlabSize, 4 * kHugePageSize)) {}

std::span<std::uint8_t> PageFrames::allocate(std::size_t size) {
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
  std::size_t size = std::clamp(slab_memory_, kMinSlabSize, max_slab_size_);
  const bool is_huge = size >= kHugePageSize;
  if (is_huge) size -= size % kHugePageSize;
  // The room that aligning leaves over is never touched, so it takes no memory.
  std::size_t room = is_huge ? size + kHugePageSize : size;
  void* start = slabs_.emplace_back().prepare(room);
  if (is_huge) ::madvise(std::align(kHugePageSize, size, start, room), size, MADV_HUGEPAGE);
  slab_memory_ += size;
  free_.reserve(slab_memory_ / kFrameSize);  // so that `release` cannot fail
  for (std::size_t frame = size / kFrameSize; frame-- > 0;)
    free_.push_back(static_cast<std::uint8_t*>(start) + frame * kFrameSize);
}

}  // namespace walsift
