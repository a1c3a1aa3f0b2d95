// CRC-32C for a loop over many short pieces, without a call for each.
#pragma once

#include "base/crc32c.h"

#if defined(__x86_64__)
#include <nmmintrin.h>
#define WALSIFT_CRC_INSTRUCTIONS gnu::target("sse4.2")
#elif defined(__aarch64__)
#include <arm_acle.h>
#define WALSIFT_CRC_INSTRUCTIONS gnu::target("+crc")
#endif

namespace walsift {

#ifdef WALSIFT_CRC_INSTRUCTIONS
namespace crc_instructions {

bool are_present();

// A state is the complement of the checksum so far.
[[WALSIFT_CRC_INSTRUCTIONS]] inline std::uint64_t feed_word(std::uint64_t state, std::uint64_t word) {
#if defined(__x86_64__)
  return _mm_crc32_u64(state, word);
#else
  return __crc32cd(static_cast<std::uint32_t>(state), word);
#endif
}

// At least eight bytes. Leading zeros do not change a zero state, so the odd bytes go first, as one word and
// with no branch.
[[WALSIFT_CRC_INSTRUCTIONS]] inline std::uint64_t feed_words(std::uint64_t state, Bytes bytes) {
  const std::size_t odd = bytes.size() % 8;
  state = feed_word(0, (load<std::uint64_t>(bytes.data()) ^ state) << 1 << (63 - 8 * odd)) ^ state >> 8 * odd;
  const std::uint8_t* const end = bytes.data() + bytes.size();
  const std::uint8_t* at = bytes.data() + odd;
  for (; end - at >= 32; at += 32) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < 32; i += 8) state = feed_word(state, load<std::uint64_t>(at + i));
  }
  if (((end - at) & 16) != 0)
    state = feed_word(feed_word(state, load<std::uint64_t>(at)), load<std::uint64_t>(at + 8));
  return ((end - at) & 8) != 0 ? feed_word(state, load<std::uint64_t>(end - 8)) : state;
}

// From here on, other ways are faster.
inline constexpr std::size_t kLong = 384;

struct Checksum {
  [[WALSIFT_CRC_INSTRUCTIONS]] std::uint32_t operator()(Bytes first, Bytes second) const {
    if (first.size() < 8 || first.size() >= kLong || second.size() < 8) return crc32c(first, second);
    return ~static_cast<std::uint32_t>(feed_words(feed_words(UINT32_MAX, first), second));
  }
};

template <class Work>
[[WALSIFT_CRC_INSTRUCTIONS, gnu::flatten]] void call(const Work& work) {
  work(Checksum());
}

}  // namespace crc_instructions
#endif

// Calls `work` with a function that gives what `crc32c` does.
template <class Work>
void with_inline_crc32c(const Work& work) {
#ifdef WALSIFT_CRC_INSTRUCTIONS
  if (crc_instructions::are_present()) return crc_instructions::call(work);
#endif
  work(crc32c);
}

}  // namespace walsift
