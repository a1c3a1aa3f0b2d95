#include "base/buffer.h"

#include <algorithm>
#include <new>

#include "base/prefetch.h"

namespace walsift {
namespace {

constexpr std::size_t kLarge = 64 << 10;

}  // namespace

// malloc puts a large block 16 bytes into a page, and some AMD processors read files five times slower to
// there.
void Buffer::grow(std::size_t extra) {
  const std::size_t capacity = std::max({size_ + extra, capacity_ + capacity_ / 2, kCacheLineSize});
  const bool aligns = empty() && capacity >= kLarge;
  void* const data = aligns ? std::aligned_alloc(kCacheLineSize, align_up(capacity, kCacheLineSize))
                            : std::realloc(data_, capacity);
  if (data == nullptr) throw std::bad_alloc();
  if (aligns) std::free(data_);
  data_ = static_cast<std::uint8_t*>(data);
  capacity_ = capacity;
}

}  // namespace walsift
