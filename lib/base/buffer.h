// A growable array of bytes.
#pragma once

#include <cstdlib>
#include <utility>

#include "base/bytes.h"

namespace walsift {

// Growable bytes for hot paths: unlike a vector or string, it never zeroes what it hands out.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { std::free(data_); }

  // Room for `size` more bytes, of which `advance` then keeps the ones written.
  std::uint8_t* prepare(std::size_t size) {
    if (size > capacity_ - size_) [[unlikely]] {
      grow(size);
    }
    return data_ + size_;
  }
  char* prepare_text(std::size_t size) { return reinterpret_cast<char*>(prepare(size)); }
  void advance(std::size_t size) { size_ += size; }
  void advance_to(const char* end) { size_ = static_cast<std::size_t>(end - text().data()); }

  std::uint8_t* extend(std::size_t size) {
    std::uint8_t* const start = prepare(size);
    size_ += size;
    return start;
  }
  void append(Bytes bytes) {
    if (!bytes.empty()) std::memcpy(extend(bytes.size()), bytes.data(), bytes.size());
  }
  void append(std::string_view text) { append(to_bytes(text)); }
  void append(char c) { *extend(1) = static_cast<std::uint8_t>(c); }
  template <class T>
  void append_raw(const T& value) {
    store(extend(sizeof(T)), value);
  }

  void truncate(std::size_t size) { size_ = size; }
  void clear() { size_ = 0; }

  std::uint8_t* data() { return data_; }
  const std::uint8_t* data() const { return data_; }
  std::size_t size() const { return size_; }
  std::size_t capacity() const { return capacity_; }
  std::size_t room() const { return capacity_ - size_; }
  bool empty() const { return size_ == 0; }
  Bytes bytes() const { return {data_, size_}; }
  std::string_view text() const { return as_text(bytes()); }

 private:
  void grow(std::size_t extra);
  void swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  std::uint8_t* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace walsift
