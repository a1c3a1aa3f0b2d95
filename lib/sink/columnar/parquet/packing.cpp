#include "sink/columnar/parquet/packing.h"

#include <algorithm>
#include <array>
#include <limits>

#include "sink/columnar/parquet/thrift.h"

namespace walsift::parquet {
namespace {

constexpr std::size_t kBlockValues = 128, kMiniblocks = 4, kMiniblockValues = kBlockValues / kMiniblocks;

template <class T>
void pack(Buffer& out, std::span<const T> values, unsigned width) {
  const std::size_t size = align_up(values.size(), 8) / 8 * width;
  std::uint8_t* to = out.prepare(size + 16);
  std::uint64_t word = 0;
  unsigned used = 0;
  for (const std::uint64_t value : values) {
    word |= value << used;
    used += width;
    if (used < 64) continue;
    store(to, word);
    to += 8;
    used -= 64;
    word = used == 0 ? 0 : value >> (width - used);
  }
  store(to, word);
  store(to + 8, std::uint64_t{0});
  out.advance(size);
}

// The least delta, a bit width for each miniblock, and then how far each delta lies above the least.
// `values` begins with the last value of the block before. Deltas wrap around.
template <class T>
void append_delta_block(Buffer& out, std::span<const T> values) {
  using Unsigned = std::make_unsigned_t<T>;
  const std::size_t count = values.size() - 1;
  std::array<Unsigned, kBlockValues> deltas;
  T least = std::numeric_limits<T>::max();
  for (std::size_t i = 0; i < count; ++i) {
    deltas[i] = static_cast<Unsigned>(values[i + 1]) - static_cast<Unsigned>(values[i]);
    least = std::min(least, static_cast<T>(deltas[i]));
  }
  std::fill(deltas.begin() + count, deltas.end(), static_cast<Unsigned>(least));

  append_varint(out, zigzag(least));
  const std::size_t widths = out.size();
  out.extend(kMiniblocks);
  for (std::size_t i = 0; i < kMiniblocks; ++i) {
    const std::span<Unsigned, kMiniblockValues> miniblock(&deltas[i * kMiniblockValues], kMiniblockValues);
    Unsigned bits = 0;
    for (Unsigned& delta : miniblock) bits |= delta -= static_cast<Unsigned>(least);
    const auto width = static_cast<std::uint8_t>(std::bit_width(bits));
    out.data()[widths + i] = width;
    if (width > 0) pack<Unsigned>(out, miniblock, width);
  }
}

template <class T>
void append_delta_blocks(Buffer& out, std::span<const T> values) {
  append_varint(out, kBlockValues);
  append_varint(out, kMiniblocks);
  append_varint(out, values.size());
  append_varint(out, zigzag(values.empty() ? 0 : values[0]));
  for (std::size_t at = 0; at + 1 < values.size(); at += kBlockValues) {
    append_delta_block(out, values.subspan(at, std::min(kBlockValues + 1, values.size() - at)));
  }
}

}  // namespace

void append_bits(Buffer& out, Bytes values, unsigned width) { pack(out, values, width); }

void append_levels(Buffer& out, Bytes levels, unsigned width) {
  out.extend(sizeof(std::uint32_t));
  const std::size_t start = out.size();
  if (std::ranges::equal(levels.first(levels.size() - 1), levels.subspan(1))) {
    append_varint(out, levels.size() << 1);
    out.append_raw(levels[0]);
  } else {
    append_varint(out, align_up(levels.size(), 8) / 8 << 1 | 1);
    pack(out, levels, width);
  }
  store(out.data() + start - sizeof(std::uint32_t), static_cast<std::uint32_t>(out.size() - start));
}

void append_deltas(Buffer& out, std::span<const std::int32_t> values) { append_delta_blocks(out, values); }
void append_deltas(Buffer& out, std::span<const std::int64_t> values) { append_delta_blocks(out, values); }

}  // namespace walsift::parquet
