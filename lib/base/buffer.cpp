#include "base/buffer.h"

#include <algorithm>
#include <new>

namespace walsift {
namespace {

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kLarge = 64 << 10;

}  // namespace

// malloc puts a large block 16 bytes into a page, and some AMD processors read files five times slower to
// there.
void Buffer::grow(std::size_t extra) {
  const std::size_t capacity = std::max({size_ + extra, capacity_ + capacity_ / 2, kCacheLine});
  const bool aligns = empty() && capacity >= kLarge;
  void* const data =
      aligns ? std::aligned_alloc(kCacheLine, align_up(capacity, kCacheLine)) : std::realloc(data_, capacity);
  if (data == nullptr) throw std::bad_alloc();
  if (aligns) std::free(data_);
  data_ = static_cast<std::uint8_t*>(data);
  capacity_ = capacity;
}

}  // namespace walsift
