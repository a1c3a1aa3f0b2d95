// Unaligned arrays and strings within records.
#pragma once

#include <iterator>

#include "base/cursor.h"

namespace walsift {

// An array inside a record, where nothing is aligned. It borrows the bytes, and hands out copies.
template <class T>
class Packed {
 public:
  struct Iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = T;

    T operator*() const { return load<T>(at); }
    Iterator& operator++() {
      at += sizeof(T);
      return *this;
    }
    Iterator operator++(int) {
      const Iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const Iterator&) const = default;

    const std::uint8_t* at = nullptr;
  };

  Packed() = default;
  Packed(ByteCursor& in, std::uint32_t count, const char* field)
      : bytes_(in.take(count * sizeof(T), field)) {}

  // For an array that its 32-bit length leads.
  static Packed counted(ByteCursor& in, const char* field) {
    const auto count = in.read<std::uint32_t>(field);
    return {in, count, field};
  }

  std::size_t size() const { return bytes_.size() / sizeof(T); }
  bool empty() const { return bytes_.empty(); }
  T operator[](std::size_t index) const { return load<T>(bytes_.data() + index * sizeof(T)); }
  Iterator begin() const { return {bytes_.data()}; }
  Iterator end() const { return {bytes_.data() + bytes_.size()}; }

 private:
  Bytes bytes_;
};

inline bool read_bool(ByteCursor& in, const char* field) { return in.read<std::uint8_t>(field) != 0; }

// The text before the first NUL.
inline std::string_view until_nul(Bytes bytes) {
  const std::string_view text = as_text(bytes);
  return text.substr(0, text.find('\0'));
}

// Consumes the NUL too.
inline std::string_view read_c_string(ByteCursor& in, const char* field) {
  const std::string_view text = until_nul(in.rest());
  in.skip(text.size() + 1, field);
  return text;
}

}  // namespace walsift
