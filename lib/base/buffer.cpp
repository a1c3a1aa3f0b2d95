#include "base/buffer.h"

#include <algorithm>
#include <new>

namespace walsift {

void Buffer::grow(std::size_t extra) {
  const std::size_t capacity = std::max({size_ + extra, capacity_ + capacity_ / 2, std::size_t{64}});
  void* const data = std::realloc(data_, capacity);
  if (data == nullptr) throw std::bad_alloc();
  data_ = static_cast<std::uint8_t*>(data);
  capacity_ = capacity;
}

}  // namespace walsift
