// Decimal digits with no branches.
#pragma once

#include <bit>

#include "base/digits.h"

// Most of a dump's text is small numbers, whose lengths a processor cannot predict. So these make eight
// digits at once in the bytes of a word, with no branch. They need the room that write_integer does.

namespace walsift {

inline constexpr std::uint64_t kEachByte = 0x0101010101010101;
inline constexpr std::uint64_t kEightDigits = 100'000'000;

struct EightDigits {
  std::uint64_t text;  // the first digit is in the lowest byte
  unsigned zero_bits;  // that the leading zeros take

  explicit EightDigits(std::uint64_t value) {
    const std::uint64_t fours = value / 10'000 | value % 10'000 << 32;
    const std::uint64_t hundreds = fours * 10'486 >> 20 & 0x0000007F0000007F;
    const std::uint64_t pairs = hundreds | (fours - 100 * hundreds) << 16;
    const std::uint64_t tens = pairs * 103 >> 10 & 0x000F000F000F000F;
    const std::uint64_t digits = tens | (pairs - 10 * tens) << 8;
    text = digits + '0' * kEachByte;
    zero_bits = static_cast<unsigned>(std::countr_zero(digits | std::uint64_t{1} << 56)) & 56;
  }

  std::uint64_t with_spaces() const { return text - (('0' - ' ') * kEachByte & ~(UINT64_MAX << zero_bits)); }
};

inline char* write_word(char* to, std::uint64_t text, std::size_t size) {
  std::memcpy(to, &text, sizeof text);
  return to + size;
}

inline char* write_decimal(char* to, std::uint64_t value) {
  if (value >= kEightDigits) [[unlikely]] {
    return write_integer(to, value);
  }
  const EightDigits digits(value);
  return write_word(to, digits.text >> digits.zero_bits, 8 - digits.zero_bits / 8);
}

}  // namespace walsift
