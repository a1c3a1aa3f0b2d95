#include "base/digits.h"

namespace walsift {
namespace {

constexpr auto kHexPairs = [] {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::array<std::array<char, 2>, 256> pairs{};
  for (std::size_t i = 0; i < pairs.size(); ++i) pairs[i] = {kDigits[i / 16], kDigits[i % 16]};
  return pairs;
}();

}  // namespace

char* write_long_integer(char* to, std::uint64_t value) {
  return write_word(write_integer(to, value / kEightDigits), EightDigits(value % kEightDigits).text, 8);
}

char* write_uuid(char* to, std::uint64_t head, std::uint64_t tail) {
  using Words = std::uint64_t __attribute__((vector_size(16)));
  using Vector = std::int8_t __attribute__((vector_size(16)));
  using Unsigned = std::uint8_t __attribute__((vector_size(16)));
  const auto digits_of = [](Unsigned nibbles) {
    const auto values = std::bit_cast<Vector>(nibbles);
    return std::bit_cast<std::array<std::uint32_t, 4>>(values + '0' + ((values > 9) & ('a' - '9' - 1)));
  };
  const auto bytes = std::bit_cast<Unsigned>(Words{head, tail});
  const Unsigned high = bytes >> 4, low = bytes & 15;
  const auto first =
      digits_of(__builtin_shufflevector(high, low, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23));
  const auto last = digits_of(
      __builtin_shufflevector(high, low, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31));
  std::memcpy(to, first.data(), 8);
  std::memcpy(to + 9, &first[2], 4);
  std::memcpy(to + 14, &first[3], 4);
  std::memcpy(to + 19, last.data(), 4);
  std::memcpy(to + 24, &last[1], 12);
  to[8] = to[13] = to[18] = to[23] = '-';
  return to + kUuidSize;
}

char* write_hex(char* to, Bytes bytes) {
  for (const std::uint8_t byte : bytes) {
    std::memcpy(to, kHexPairs[byte].data(), 2);
    to += 2;
  }
  return to;
}

}  // namespace walsift
