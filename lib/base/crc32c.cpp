#include "base/crc32c.h"

#include <algorithm>
#include <array>

#include "base/crc32c_inline.h"

#if defined(__x86_64__)
#include <immintrin.h>
#define WALSIFT_CRC_VECTORS gnu::target("sse4.2,avx512f,vpclmulqdq")
#define WALSIFT_CRC_HALF_VECTORS gnu::target("sse4.2,pclmul,avx2,vpclmulqdq")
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

#ifdef WALSIFT_CRC_VECTORS

const bool kHasHalfVectors = kHasInstructions && __builtin_cpu_supports("pclmul") &&
                             __builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq");
const bool kHasVectors = kHasHalfVectors && __builtin_cpu_supports("avx512f");

constexpr std::size_t kVector = sizeof(__m512i);
// A product takes several cycles, so four sums are made side by side.
constexpr std::size_t kStride = 4 * kVector;

// What moves a state on by so many bytes. A carry-less product comes out 33 bits too high.
constexpr std::uint32_t factor_for(std::size_t bytes) { return times_x(1U << 31, 8 * bytes - 33); }

// Sixteen bytes count the same as their halves, each times a power of x, XORed into the sixteen that lie
// `Distance` further on.
template <std::size_t Distance>
[[WALSIFT_CRC_VECTORS]] inline __m512i fold(__m512i bytes, __m512i onto) {
  constexpr std::int64_t kLow = factor_for(Distance + 8), kHigh = factor_for(Distance);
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

// Products of half the width are no faster than the CRC instruction. But they have a unit of their own, so
// the two share the bytes, and each round takes a step in every part:
//   | head | the vectors' part | lane a | lane b | lane c |
constexpr std::size_t kHalfVector = sizeof(__m256i), kVectorStep = 4 * kHalfVector, kLaneStep = 40;
constexpr std::size_t kRound = kVectorStep + 3 * kLaneStep, kMaxRounds = 36;

// For each count of rounds, the factors that move the head and the first three parts to the end.
constexpr auto kFactorsToEnd = [] {
  constexpr std::array kSteps = {kRound, 3 * kLaneStep, 2 * kLaneStep, kLaneStep};
  std::array<std::array<std::uint32_t, kSteps.size()>, kMaxRounds + 1> factors{};
  for (std::size_t part = 0; part < kSteps.size(); ++part) {
    factors[1][part] = factor_for(kSteps[part]);
    for (std::size_t rounds = 2; rounds <= kMaxRounds; ++rounds)
      factors[rounds][part] = times_x(factors[rounds - 1][part], 8 * kSteps[part]);
  }
  return factors;
}();

template <std::size_t Distance>
[[WALSIFT_CRC_HALF_VECTORS]] inline __m256i fold(__m256i bytes, __m256i onto) {
  constexpr std::int64_t kLow = factor_for(Distance + 8), kHigh = factor_for(Distance);
  const __m256i powers{kLow, kHigh, kLow, kHigh};
  return _mm256_clmulepi64_epi128(bytes, powers, 0x00) ^ _mm256_clmulepi64_epi128(bytes, powers, 0x11) ^ onto;
}

[[WALSIFT_CRC_HALF_VECTORS]] inline __m256i half_vector(const std::uint8_t* data, std::size_t index) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(data + index * kHalfVector));
}

[[WALSIFT_CRC_HALF_VECTORS]] inline __m128i product(std::uint64_t state, std::uint32_t factor) {
  return _mm_clmulepi64_si128(__m128i{static_cast<std::int64_t>(state)}, __m128i{factor}, 0x00);
}

[[WALSIFT_CRC_HALF_VECTORS]] std::uint64_t feed_rounds(std::uint64_t head, const std::uint8_t* data,
                                                       std::size_t rounds) {
  const std::size_t lane_size = rounds * kLaneStep;
  const std::uint8_t* lane = data + rounds * kVectorStep;
  __m256i w = half_vector(data, 0), x = half_vector(data, 1), y = half_vector(data, 2),
          z = half_vector(data, 3);
  std::uint64_t a = 0, b = 0, c = 0;
  for (std::size_t left = rounds;; lane += kLaneStep) {
#pragma GCC unroll 5
    for (std::size_t i = 0; i < kLaneStep; i += 8) {
      a = feed_word(a, load<std::uint64_t>(lane + i));
      b = feed_word(b, load<std::uint64_t>(lane + lane_size + i));
      c = feed_word(c, load<std::uint64_t>(lane + 2 * lane_size + i));
    }
    if (--left == 0) break;
    data += kVectorStep;
    w = fold<kVectorStep>(w, half_vector(data, 0));
    x = fold<kVectorStep>(x, half_vector(data, 1));
    y = fold<kVectorStep>(y, half_vector(data, 2));
    z = fold<kVectorStep>(z, half_vector(data, 3));
  }
  const __m256i sum = fold<2 * kHalfVector>(fold<kHalfVector>(w, x), fold<kHalfVector>(y, z));
  std::uint64_t vectors = 0;
  for (std::size_t i = 0; i < kHalfVector / 8; ++i)
    vectors = feed_word(vectors, static_cast<std::uint64_t>(sum[i]));
  const auto& factors = kFactorsToEnd[rounds];
  const __m128i moved = product(head, factors[0]) ^ product(vectors, factors[1]) ^ product(a, factors[2]) ^
                        product(b, factors[3]);
  return feed_word(0, static_cast<std::uint64_t>(moved[0])) ^ c;
}

#endif

[[WALSIFT_CRC_INSTRUCTIONS]] std::uint64_t feed(std::uint64_t state, Bytes bytes) {
  if (bytes.size() < 8) return feed_portably(static_cast<std::uint32_t>(state), bytes);
#ifdef WALSIFT_CRC_VECTORS
  if (kHasHalfVectors && bytes.size() >= 8 + 2 * kRound) {
    std::size_t at = 8 + (bytes.size() - 8) % kRound;
    state = feed_words(state, bytes.first(at));
    for (std::size_t rounds = 0; at < bytes.size(); at += rounds * kRound) {
      rounds = std::min((bytes.size() - at) / kRound, kMaxRounds);
      state = feed_rounds(state, &bytes[at], rounds);
    }
    return state;
  }
#endif
  const std::size_t head = 8 + (bytes.size() - 8) % (3 * kLane);
  state = feed_words(state, bytes.first(head));
  for (std::size_t at = head; at < bytes.size(); at += 3 * kLane) state = feed_three_lanes(state, &bytes[at]);
  return state;
}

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
