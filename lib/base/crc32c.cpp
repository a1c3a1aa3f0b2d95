#include "base/crc32c.h"

#include <array>

#include "base/crc32c_inline.h"

#if defined(__x86_64__)
#include <immintrin.h>
#define WALSIFT_CRC_VECTORS gnu::target("sse4.2,avx512f,vpclmulqdq")
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace walsift {
namespace {

constexpr std::uint32_t kPolynomial = 0x82F63B78;

// A state is a polynomial, whose highest bit stands for 1.
constexpr std::uint32_t times_x(std::uint32_t state, std::size_t power) {
  for (std::size_t i = 0; i < power; ++i) state = state >> 1 ^ (state & 1) * kPolynomial;
  return state;
}

// A CRC is linear, so its state after some zeros is the XOR of what becomes of each byte of the state.
using ByteTables = std::array<std::array<std::uint32_t, 256>, 4>;

constexpr ByteTables tables_for_zeros(std::size_t zeros) {
  ByteTables tables{};
  for (std::size_t bit = 0; bit < 32; ++bit) {
    const std::uint32_t state = times_x(1U << bit, 8 * zeros);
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

using crc_instructions::feed_word;
using crc_instructions::feed_words;

bool has_instructions() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  return __builtin_cpu_supports("sse4.2");
#else
  return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0;
#endif
}

const bool kHasInstructions = has_instructions();

// The instruction takes three cycles but can start every cycle, so three lanes run for the price of one.
constexpr std::size_t kLane = crc_instructions::kLong / 3;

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

[[WALSIFT_CRC_INSTRUCTIONS]] std::uint64_t feed(std::uint64_t state, Bytes bytes) {
  if (bytes.size() < 8) return feed_portably(static_cast<std::uint32_t>(state), bytes);
  const std::size_t head = 8 + (bytes.size() - 8) % (3 * kLane);
  state = feed_words(state, bytes.first(head));
  for (std::size_t at = head; at < bytes.size(); at += 3 * kLane) state = feed_three_lanes(state, &bytes[at]);
  return state;
}

#ifdef WALSIFT_CRC_VECTORS

const bool kHasVectors =
    kHasInstructions && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("vpclmulqdq");

constexpr std::size_t kVector = sizeof(__m512i);
// A product takes several cycles, so four sums are made side by side.
constexpr std::size_t kStride = 4 * kVector;

// Sixteen bytes count the same as their halves, each times a power of x, XORed into the sixteen that lie
// `Distance` further on. A carry-less product comes out 33 bits too high, which the powers allow for.
template <std::size_t Distance>
[[WALSIFT_CRC_VECTORS]] inline __m512i fold(__m512i bytes, __m512i onto) {
  constexpr std::int64_t kLow = times_x(1U << 31, 8 * Distance + 64 - 33);
  constexpr std::int64_t kHigh = times_x(1U << 31, 8 * Distance - 33);
  const __m512i powers{kLow, kHigh, kLow, kHigh, kLow, kHigh, kLow, kHigh};
  return _mm512_clmulepi64_epi128(bytes, powers, 0x00) ^ _mm512_clmulepi64_epi128(bytes, powers, 0x11) ^ onto;
}

// Whole vectors, and at least a stride of them.
[[WALSIFT_CRC_VECTORS]] std::uint64_t feed_vectors(std::uint64_t state, Bytes bytes) {
  const std::uint8_t* const data = bytes.data();
  const __m512i before{static_cast<std::int64_t>(state)};
  __m512i a = _mm512_loadu_si512(data) ^ before;
  __m512i b = _mm512_loadu_si512(data + kVector);
  __m512i c = _mm512_loadu_si512(data + 2 * kVector);
  __m512i d = _mm512_loadu_si512(data + 3 * kVector);
  std::size_t at = kStride;
  for (; at + kStride <= bytes.size(); at += kStride) {
    a = fold<kStride>(a, _mm512_loadu_si512(data + at));
    b = fold<kStride>(b, _mm512_loadu_si512(data + at + kVector));
    c = fold<kStride>(c, _mm512_loadu_si512(data + at + 2 * kVector));
    d = fold<kStride>(d, _mm512_loadu_si512(data + at + 3 * kVector));
  }
  __m512i sum = fold<2 * kVector>(fold<kVector>(a, b), fold<kVector>(c, d));
  for (; at < bytes.size(); at += kVector) sum = fold<kVector>(sum, _mm512_loadu_si512(data + at));
  state = 0;
  for (const std::uint64_t word : std::bit_cast<std::array<std::uint64_t, kVector / 8>>(sum))
    state = feed_word(state, word);
  return state;
}

#endif

[[WALSIFT_CRC_INSTRUCTIONS]] std::uint32_t feed_both(std::uint32_t crc, Bytes first, Bytes second) {
#ifdef WALSIFT_CRC_VECTORS
  if (kHasVectors && first.size() >= 8 + kStride) {
    const std::size_t head = 8 + (first.size() - 8) % kVector;
    const std::uint64_t state = feed_vectors(feed_words(~crc, first.first(head)), first.subspan(head));
    return ~static_cast<std::uint32_t>(feed(state, second));
  }
#endif
  return ~static_cast<std::uint32_t>(feed(feed(~crc, first), second));
}

#endif

}  // namespace

#ifdef WALSIFT_CRC_INSTRUCTIONS
bool crc_instructions::are_present() { return kHasInstructions; }
#endif

std::uint32_t portable_crc32c(Bytes first, Bytes second) {
  return ~feed_portably(feed_portably(UINT32_MAX, first), second);
}

std::uint32_t extend_crc32c(std::uint32_t crc, Bytes more) {
#ifdef WALSIFT_CRC_INSTRUCTIONS
  if (kHasInstructions) return feed_both(crc, more, {});
#endif
  return ~feed_portably(~crc, more);
}

std::uint32_t crc32c(Bytes first, Bytes second) {
#ifdef WALSIFT_CRC_INSTRUCTIONS
  if (kHasInstructions) return feed_both(0, first, second);
#endif
  return portable_crc32c(first, second);
}

}  // namespace walsift
