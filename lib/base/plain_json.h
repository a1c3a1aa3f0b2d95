// Text that goes into a JSON string as it is, found 16 bytes at a time.
#pragma once

#include <array>
#include <string_view>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/bytes.h"

namespace walsift {

// Signed, so that one comparison finds both control characters and bytes outside ASCII.
using TextBlock = std::int8_t __attribute__((vector_size(16)));

// A bit for each byte of a block that cannot simply be copied.
[[gnu::always_inline]] inline std::uint32_t special_json_bytes(TextBlock block) {
  const TextBlock special = (block < ' ') | (block == '"') | (block == '\\');
#ifdef __SSE2__
  return static_cast<std::uint32_t>(_mm_movemask_epi8(std::bit_cast<__m128i>(special)));
#else
  const auto halves = std::bit_cast<std::array<std::uint64_t, 2> >(special);
  if ((halves[0] | halves[1]) == 0) return 0;
  const auto gather = [](std::uint64_t half) {
    return (half & 0x8040201008040201) * 0x0101010101010101 >> 56;
  };
  return static_cast<std::uint32_t>(gather(halves[0]) | gather(halves[1]) << 8);
#endif
}

// Copies text whose size lies between that of a Word and twice that, as its two ends.
template <class Word>
[[gnu::always_inline]] inline bool copy_plain_ends(Bytes text, std::uint8_t* to) {
  using Words = std::uint64_t __attribute__((vector_size(16)));
  const auto head = load<Word>(text.data()), tail = load<Word>(text.data() + text.size() - sizeof(Word));
  store(to, head);
  store(to + text.size() - sizeof(Word), tail);
  constexpr std::uint32_t kUsed = ((1U << sizeof(Word)) - 1) * 0x101;
  return (special_json_bytes(std::bit_cast<TextBlock>(Words{head, tail})) & kUsed) == 0;
}

// Returns whether `text` is ASCII that needs no escape, and has been copied.
[[gnu::always_inline]] inline bool copy_plain_json(Bytes text, char* room) {
  auto* const to = reinterpret_cast<std::uint8_t*>(room);
  if (text.size() < sizeof(TextBlock)) {
    if (text.size() >= 8) return copy_plain_ends<std::uint64_t>(text, to);
    if (text.size() >= 4) return copy_plain_ends<std::uint32_t>(text, to);
    if (text.size() >= 2) return copy_plain_ends<std::uint16_t>(text, to);
    return text.empty() || copy_plain_ends<std::uint8_t>(text, to);
  }
  const auto copy_block = [&](std::size_t at) {
    const auto block = load<TextBlock>(text.data() + at);
    store(to + at, block);
    return special_json_bytes(block) == 0;
  };
  const std::size_t last = text.size() - sizeof(TextBlock);
  for (std::size_t at = 0; at < last; at += sizeof(TextBlock)) {
    if (!copy_block(at)) return false;
  }
  return copy_block(last);
}

}  // namespace walsift
