#include "base/crc32c.h"

#include <array>

#if defined(__x86_64__)
#include <nmmintrin.h>
#define WALSIFT_CRC_INSTRUCTIONS gnu::target("sse4.2")
#elif defined(__aarch64__)
#include <arm_acle.h>
#include <sys/auxv.h>
#define WALSIFT_CRC_INSTRUCTIONS gnu::target("+crc")
#endif

namespace walsift {
namespace {

constexpr std::uint32_t kPolynomial = 0x82F63B78;

// A CRC is linear, so its state after some zeros is the XOR of what becomes of each byte of the state.
using ByteTables = std::array<std::array<std::uint32_t, 256>, 4>;

constexpr ByteTables tables_for_zeros(std::size_t zeros) {
  ByteTables tables{};
  for (std::size_t bit = 0; bit < 32; ++bit) {
    std::uint32_t state = 1U << bit;
    for (std::size_t i = 0; i < 8 * zeros; ++i) state = state >> 1 ^ (state & 1) * kPolynomial;
    auto& table = tables[bit / 8];
    const std::size_t known = std::size_t{1} << bit % 8;
    for (std::size_t i = 0; i < known; ++i) table[known + i] = table[i] ^ state;
  }
  return tables;
}

std::uint32_t feed_zeros(const ByteTables& tables, std::uint32_t state) {
  return tables[0][state & 0xFF] ^ tables[1][state >> 8 & 0xFF] ^ tables[2][state >> 16 & 0xFF] ^
         tables[3][state >> 24];
}

std::uint32_t feed_portably(std::uint32_t state, Bytes bytes) {
  static constexpr ByteTables kOne = tables_for_zeros(1);
  static constexpr ByteTables kFour = tables_for_zeros(4);
  static constexpr ByteTables kEight = tables_for_zeros(8);
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    state = feed_zeros(kEight, state ^ load<std::uint32_t>(bytes.data())) ^
            feed_zeros(kFour, load<std::uint32_t>(bytes.data() + 4));
  }
  for (const std::uint8_t byte : bytes) state = kOne[0][(state ^ byte) & 0xFF] ^ state >> 8;
  return state;
}

#ifdef WALSIFT_CRC_INSTRUCTIONS

#if defined(__x86_64__)
bool has_instructions() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("sse4.2");
}
[[WALSIFT_CRC_INSTRUCTIONS]] inline std::uint64_t feed_word(std::uint64_t state, std::uint64_t word) {
  return _mm_crc32_u64(state, word);
}
#else
bool has_instructions() { return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0; }
[[WALSIFT_CRC_INSTRUCTIONS]] inline std::uint64_t feed_word(std::uint64_t state, std::uint64_t word) {
  return __crc32cd(static_cast<std::uint32_t>(state), word);
}
#endif

// The instruction takes three cycles but can start every cycle, so three lanes run for the price of one.
constexpr std::size_t kLane = 128;

[[WALSIFT_CRC_INSTRUCTIONS]] std::uint64_t feed_three_lanes(std::uint64_t state, const std::uint8_t* data) {
  static constexpr ByteTables kOneLane = tables_for_zeros(kLane);
  static constexpr ByteTables kThreeLanes = tables_for_zeros(3 * kLane);
  static constexpr ByteTables kTwoLanes = tables_for_zeros(2 * kLane);
  std::uint64_t a = 0, b = 0, c = 0;
#pragma GCC unroll 16
  for (std::size_t i = 0; i < kLane; i += 8) {
    a = feed_word(a, load<std::uint64_t>(data + i));
    b = feed_word(b, load<std::uint64_t>(data + kLane + i));
    c = feed_word(c, load<std::uint64_t>(data + 2 * kLane + i));
  }
  return feed_zeros(kThreeLanes, static_cast<std::uint32_t>(state)) ^
         feed_zeros(kTwoLanes, static_cast<std::uint32_t>(a)) ^
         feed_zeros(kOneLane, static_cast<std::uint32_t>(b)) ^ c;
}

[[WALSIFT_CRC_INSTRUCTIONS, gnu::always_inline]] inline std::uint64_t feed(std::uint64_t state, Bytes bytes) {
  if (bytes.size() < 8) return feed_portably(static_cast<std::uint32_t>(state), bytes);
  // Leading zeros do not change a zero state, so the odd bytes go first, as one word and with no branch.
  const std::size_t odd = bytes.size() % 8;
  state = feed_word(0, (load<std::uint64_t>(bytes.data()) ^ state) << 1 << (63 - 8 * odd)) ^ state >> 8 * odd;
  const std::uint8_t* data = bytes.data() + odd;
  std::size_t left = bytes.size() - odd;
  if (bytes.size() >= 3 * kLane) {
    for (; left >= 3 * kLane; data += 3 * kLane, left -= 3 * kLane) state = feed_three_lanes(state, data);
  }
#pragma GCC unroll 2
  for (; left > 0; data += 8, left -= 8) state = feed_word(state, load<std::uint64_t>(data));
  return state;
}

[[WALSIFT_CRC_INSTRUCTIONS, gnu::noinline]] std::uint32_t feed_both(Bytes first, Bytes second) {
  return ~static_cast<std::uint32_t>(feed(feed(UINT32_MAX, first), second));
}

// Most calls are for a short WAL record and its header. With those sizes known, most of `feed` folds away.
[[WALSIFT_CRC_INSTRUCTIONS]] std::uint32_t hardware_crc32c(Bytes first, Bytes second) {
  constexpr std::size_t kRecordHeader = 20;
  if (second.size() != kRecordHeader || first.size() < 8 || first.size() >= 3 * kLane)
    return feed_both(first, second);
  return ~static_cast<std::uint32_t>(feed(feed(UINT32_MAX, first), second.first(kRecordHeader)));
}

[[WALSIFT_CRC_INSTRUCTIONS]] std::uint32_t hardware_extend(std::uint32_t crc, Bytes more) {
  return ~static_cast<std::uint32_t>(feed(~crc, more));
}

const bool kHasInstructions = has_instructions();

#endif

}  // namespace

std::uint32_t portable_crc32c(Bytes first, Bytes second) {
  return ~feed_portably(feed_portably(UINT32_MAX, first), second);
}

std::uint32_t extend_crc32c(std::uint32_t crc, Bytes more) {
#ifdef WALSIFT_CRC_INSTRUCTIONS
  if (kHasInstructions) return hardware_extend(crc, more);
#endif
  return ~feed_portably(~crc, more);
}

std::uint32_t crc32c(Bytes first, Bytes second) {
#ifdef WALSIFT_CRC_INSTRUCTIONS
  if (kHasInstructions) return hardware_crc32c(first, second);
#endif
  return portable_crc32c(first, second);
}

}  // namespace walsift
