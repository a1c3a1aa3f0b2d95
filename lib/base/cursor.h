// Reading of untrusted bytes, with every length checked.
#pragma once

#include "base/bytes.h"

namespace walsift {

// The checked reader that input bytes pass through. It borrows the bytes. A short read throws an Error
// that names the field.
class ByteCursor {
 public:
  explicit ByteCursor(Bytes bytes) : bytes_(bytes) {}

  template <class T>
  T read(const char* field) {
    return load<T>(take(sizeof(T), field).data());
  }

  Bytes take(std::size_t size, const char* field) {
    if (size > remaining()) [[unlikely]] {
      throw_short(field, size, remaining());
    }
    position_ += size;
    return bytes_.subspan(position_ - size, size);
  }

  void skip(std::size_t size, const char* field) { take(size, field); }
  // Counts from the first byte that the cursor was given.
  void align(std::size_t alignment) { skip(align_up(position_, alignment) - position_, "padding"); }

  Bytes rest() const { return bytes_.subspan(position_); }
  std::size_t position() const { return position_; }
  std::size_t remaining() const { return bytes_.size() - position_; }
  bool empty() const { return remaining() == 0; }

 private:
  [[noreturn]] static void throw_short(const char* field, std::size_t needed, std::size_t found);

  Bytes bytes_;
  std::size_t position_ = 0;
};

// One checked field at a known offset.
template <class T>
T read_at(Bytes bytes, std::size_t offset, const char* field) {
  ByteCursor in(bytes);
  in.skip(offset, field);
  return in.read<T>(field);
}

}  // namespace walsift
