#include "redo/pages/page_frames.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "base/fresh_memory.h"
#include "base/prefetch.h"

// The macros do nothing unless the build has AddressSanitizer.
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace walsift {
namespace {

constexpr std::size_t kMinSlabFrames = 4;
// So few that their zeros are still in the cache when they are filled.
constexpr std::size_t kMaxSlabFrames = 28;

}  // namespace

PageFrames::PageFrames(std::size_t budget)
    : max_slab_frames_(std::clamp(budget / 4 / kFrameSize, kMinSlabFrames, kMaxSlabFrames)) {}

std::size_t PageFrames::level_for(std::size_t size) {
  const std::size_t smallest_pieces = (size - 1) / (kFrameSize >> kHalvings);
  return kHalvings - static_cast<std::size_t>(std::bit_width(smallest_pieces));
}

void PageFrames::push(std::size_t level, std::uint8_t* piece) {
  ASAN_UNPOISON_MEMORY_REGION(piece, sizeof piece);
  store(piece, std::exchange(free_[level], piece));
  ASAN_POISON_MEMORY_REGION(piece, kFrameSize >> level);
}

std::uint8_t* PageFrames::pop(std::size_t level) {
  std::uint8_t* const piece = free_[level];
  ASAN_UNPOISON_MEMORY_REGION(piece, kFrameSize >> level);
  free_[level] = load<std::uint8_t*>(piece);
  prefetch_line(free_[level]);
  return piece;
}

std::span<std::uint8_t> PageFrames::allocate(std::size_t size) {
  if (size == 0) return {};
  if (size > kFrameSize) return {new std::uint8_t[size], size};
  const std::size_t level = level_for(size);
  if (free_[level] == nullptr) refill(level);
  return {pop(level), kFrameSize >> level};
}

void PageFrames::release(std::span<std::uint8_t> memory) {
  if (memory.size() > kFrameSize) {
    delete[] memory.data();
  } else if (!memory.empty()) {
    push(level_for(memory.size()), memory.data());
    released_ += memory.size();
  }
}

void PageFrames::refill(std::size_t level) {
  const auto has_large_enough = [&] {
    return std::ranges::any_of(std::span(free_).first(level + 1),
                               [](auto* piece) { return piece != nullptr; });
  };
  // Joining looks at every free piece, so it waits until it may spare a good part of the slabs.
  if (!has_large_enough() && released_ > slab_memory() / 8) join_neighbours();
  if (!has_large_enough()) add_slab();
  std::size_t larger = level;
  while (free_[larger] == nullptr) --larger;
  for (; larger < level; ++larger) {
    std::uint8_t* const piece = pop(larger);
    push(larger + 1, piece + (kFrameSize >> (larger + 1)));
    push(larger + 1, piece);
  }
}

void PageFrames::join_neighbours() {
  released_ = 0;
  std::vector<std::span<std::uint8_t>> pieces;
  for (std::size_t level = 1; level <= kHalvings; ++level) {
    while (free_[level] != nullptr) pieces.emplace_back(pop(level), kFrameSize >> level);
  }
  std::ranges::sort(pieces, std::less(), &std::span<std::uint8_t>::data);
  for (auto piece = pieces.begin(); piece != pieces.end();) {
    std::uint8_t* start = piece->data();
    std::size_t size = 0;
    for (; piece != pieces.end() && piece->data() == start + size; ++piece) size += piece->size();
    for (std::size_t level = 0; level <= kHalvings; ++level) {
      for (; size >= kFrameSize >> level; size -= kFrameSize >> level)
        push(level, std::exchange(start, start + (kFrameSize >> level)));
    }
  }
}

// Slabs double in size, so that a short run takes little.
void PageFrames::add_slab() {
  const std::size_t count = std::clamp(frame_count_, kMinSlabFrames, max_slab_frames_);
  std::uint8_t* const start = slabs_.emplace_back().prepare(count * kFrameSize);
  prefault({start, count * kFrameSize});
  frame_count_ += count;
  for (std::size_t frame = count; frame-- > 0;) push(0, start + frame * kFrameSize);
}

}  // namespace walsift
