// Numbers as decimal and hex text.
#pragma once

#include <array>
#include <charconv>
#include <concepts>

#include "base/buffer.h"

namespace walsift {

// The `write_` functions fill room that the caller has prepared, and return the end of what they wrote.

inline constexpr std::size_t kMaxIntegerSize = 20;

template <std::integral T>
char* write_integer(char* to, T value) {
  return std::to_chars(to, to + kMaxIntegerSize, value).ptr;
}

template <std::integral T>
void append_integer(Buffer& out, T value) {
  out.advance_to(write_integer(out.prepare_text(kMaxIntegerSize), value));
}

inline constexpr auto kDigitPairs = [] {
  std::array<char, 200> pairs{};
  for (std::size_t i = 0; i < 100; ++i) {
    pairs[2 * i] = static_cast<char>('0' + i / 10);
    pairs[2 * i + 1] = static_cast<char>('0' + i % 10);
  }
  return pairs;
}();

// Exactly `Width` digits, with leading zeros. `value` must fit them.
template <std::size_t Width>
char* write_digits(char* to, std::uint32_t value) {
  static_assert(Width % 2 == 0);
  for (std::size_t end = Width; end > 2; end -= 2, value /= 100) {
    std::memcpy(to + end - 2, &kDigitPairs[std::size_t{2} * (value % 100)], 2);
  }
  std::memcpy(to, &kDigitPairs[std::size_t{2} * value], 2);
  return to + Width;
}

// Upper case, with leading zeros up to `min_digits`. At most 16 characters.
inline char* write_upper_hex(char* to, std::uint64_t value, int min_digits = 1) {
  const int needed = (static_cast<int>(std::bit_width(value)) + 3) / 4;
  char* const end = to + (needed > min_digits ? needed : min_digits);
  for (char* digit = end; digit != to; value >>= 4) *--digit = "0123456789ABCDEF"[value & 15];
  return end;
}

// Two lower-case digits for each byte.
char* write_hex(char* to, Bytes bytes);
inline void append_hex(Buffer& out, Bytes bytes) {
  out.advance_to(write_hex(out.prepare_text(2 * bytes.size()), bytes));
}

}  // namespace walsift
