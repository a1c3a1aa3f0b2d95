// Numbers as decimal and hex text.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <concepts>

#include "base/buffer.h"

namespace walsift {

// The `write_` functions fill room that the caller has prepared, and return the end of what they wrote.

inline constexpr std::size_t kMaxIntegerSize = 20;
inline constexpr std::uint64_t kEachByte = 0x0101010101010101;
inline constexpr std::uint64_t kEightDigits = 100'000'000;

// Much of the output is small numbers, whose lengths a processor cannot predict. So eight digits are made at
// once in the bytes of a word, with no branch.
struct EightDigits {
  std::uint64_t text;  // the first digit is in the lowest byte
  unsigned zero_bits;  // that the leading zeros take

  explicit EightDigits(std::uint64_t value) {
    const std::uint64_t upper = value * 109'951'163 >> 40;  // divides by 10,000
    const std::uint64_t fours = upper | (value - 10'000 * upper) << 32;
    const std::uint64_t hundreds = fours * 10'486 >> 20 & 0x0000007F0000007F;
    const std::uint64_t pairs = hundreds | (fours - 100 * hundreds) << 16;
    const std::uint64_t tens = pairs * 103 >> 10 & 0x000F000F000F000F;
    const std::uint64_t digits = tens | (pairs - 10 * tens) << 8;
    text = digits + '0' * kEachByte;
    zero_bits = static_cast<unsigned>(std::countr_zero(digits | std::uint64_t{1} << 56)) & 56;
  }

  std::uint64_t with_spaces() const { return text - (('0' - ' ') * kEachByte & ~(UINT64_MAX << zero_bits)); }
};

// Of a number below kEightDigits. It is known long before the digits are, so what follows them need not wait.
inline unsigned digit_count(std::uint32_t value) {
  // By the highest bit: the count for the least such number, and a carry for those that reach the next power
  // of ten.
  static constexpr auto kAddends = [] {
    std::array<std::uint64_t, 32> addends{};
    std::uint64_t count = 1, limit = 10;
    for (std::size_t bit = 0; bit < addends.size() && limit <= kEightDigits; ++bit) {
      if (std::uint64_t{1} << bit >= limit) {
        ++count;
        limit *= 10;
      }
      addends[bit] = ((count + 1) << 32) - limit;
    }
    return addends;
  }();
  return static_cast<unsigned>(
      (value + kAddends[static_cast<std::size_t>(31 - std::countl_zero(value | 1))]) >> 32);
}

// Needs room for eight.
inline char* write_word(char* to, std::uint64_t text, std::size_t size) {
  std::memcpy(to, &text, sizeof text);
  return to + size;
}

char* write_long_integer(char* to, std::uint64_t value);

// Needs room for kMaxIntegerSize, however short the number is.
template <std::integral T>
char* write_integer(char* to, T value) {
  auto magnitude = static_cast<std::uint64_t>(value);
  if constexpr (std::is_signed_v<T>) {
    *to = '-';
    to += value < 0 ? 1 : 0;
    magnitude = value < 0 ? 0 - magnitude : magnitude;
  }
  if (magnitude >= kEightDigits) return write_long_integer(to, magnitude);
  const unsigned size = digit_count(static_cast<std::uint32_t>(magnitude));
  return write_word(to, EightDigits(magnitude).text >> 8 * (8 - size), size);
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

// Eight hex digits as a word, the first in the lowest byte. `ten` is 'A' or 'a'.
inline std::uint64_t hex_word(std::uint32_t value, char ten) {
  std::uint64_t nibbles = value;
  nibbles = (nibbles | nibbles << 16) & 0x0000FFFF0000FFFF;
  nibbles = (nibbles | nibbles << 8) & 0x00FF00FF00FF00FF;
  nibbles = (nibbles | nibbles << 4) & 0x0F * kEachByte;
  const std::uint64_t letters = (nibbles + 6 * kEachByte) >> 4 & kEachByte;
  return __builtin_bswap64(nibbles + '0' * kEachByte + letters * static_cast<std::uint64_t>(ten - '9' - 1));
}

// With leading zeros up to `min_digits`. Needs room for eight.
inline char* write_upper_hex(char* to, std::uint32_t value, unsigned min_digits = 1) {
  const unsigned size = std::max((static_cast<unsigned>(std::bit_width(value)) + 3) / 4, min_digits);
  return write_word(to, hex_word(value, 'A') >> 8 * (8 - size), size);
}

inline constexpr std::size_t kUuidSize = 36;
// Of 16 bytes, or of the two words that they load as.
char* write_uuid(char* to, std::uint64_t head, std::uint64_t tail);
inline char* write_uuid(char* to, const std::uint8_t* bytes) {
  return write_uuid(to, load<std::uint64_t>(bytes), load<std::uint64_t>(bytes + 8));
}

// Two lower-case digits for each byte.
char* write_hex(char* to, Bytes bytes);
inline void append_hex(Buffer& out, Bytes bytes) {
  out.advance_to(write_hex(out.prepare_text(2 * bytes.size()), bytes));
}

}  // namespace walsift
