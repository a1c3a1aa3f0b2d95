// The decoders here follow Parquet's Encodings.md bit by bit. tests/e2e has real readers take whole files.

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "sink/columnar/parquet/data_page.h"
#include "sink/columnar/parquet/packing.h"

namespace walsift::parquet {
namespace {

class BitReader {
 public:
  explicit BitReader(Bytes bytes) : bytes_(bytes.begin(), bytes.end()) {}

  std::uint64_t bits(std::uint64_t count) {
    std::uint64_t value = 0;
    for (std::uint64_t i = 0; i < count; ++i, ++at_)
      value |= (std::uint64_t{bytes_.at(at_ / 8)} >> at_ % 8 & 1) << i;
    return value;
  }
  std::uint64_t varint() {
    const std::uint64_t low = bits(7);
    return bits(1) == 0 ? low : low | varint() << 7;
  }
  std::uint64_t signed_varint() {
    const std::uint64_t value = varint();
    return value >> 1 ^ -(value & 1);
  }
  bool at_end() const { return at_ == 8 * bytes_.size(); }

 private:
  std::vector<std::uint8_t> bytes_;
  std::size_t at_ = 0;
};

template <class T>
std::vector<T> read_deltas(BitReader& in) {
  const std::uint64_t block = in.varint(), miniblocks = in.varint(), count = in.varint();
  std::uint64_t last = in.signed_varint();
  std::vector<T> values = {static_cast<T>(last)};
  while (values.size() < count) {
    const std::uint64_t least = in.signed_varint();
    std::vector<std::uint64_t> widths(miniblocks);
    std::ranges::generate(widths, [&] { return in.bits(8); });
    for (const std::uint64_t width : widths) {
      EXPECT_LE(width, 8 * sizeof(T));
      if (values.size() >= count) break;
      for (std::size_t i = 0; i < block / miniblocks; ++i)
        values.push_back(static_cast<T>(last += least + in.bits(width)));
    }
  }
  values.resize(count);
  return values;
}

template <class T>
void check_deltas() {
  std::mt19937_64 random(sizeof(T));
  for (std::size_t count = 0; count < 400; ++count) {
    std::vector<T> values(count);
    const std::uint64_t base = random(), step = random() % 3, noise = random() >> count % 64;
    for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<T>(base + i * step + (random() & noise));
    Buffer out;
    append_deltas(out, std::span<const T>(values));
    BitReader in(out.bytes());
    ASSERT_EQ(read_deltas<T>(in), values);
    ASSERT_TRUE(in.at_end());
  }
}

TEST(Deltas, ReadBackAtEveryLengthAndWidth) {
  check_deltas<std::int32_t>();
  check_deltas<std::int64_t>();
}

TEST(Levels, ReadBackAsOneRunOrPacked) {
  std::mt19937 random(2);
  for (std::size_t count = 1; count < 300; ++count) {
    const unsigned width = 1 + count % 2;
    std::vector<std::uint8_t> levels(count, 1);
    if (count % 3 != 0) std::ranges::generate(levels, [&] { return random() % (width + 1); });
    Buffer out;
    append_levels(out, levels, width);
    BitReader in(out.bytes());
    ASSERT_EQ(in.bits(32), out.size() - 4);
    const std::uint64_t header = in.varint();
    std::vector<std::uint8_t> found;
    if (header % 2 == 0) found.assign(header / 2, static_cast<std::uint8_t>(in.bits(8)));
    for (std::size_t i = 0; header % 2 == 1 && i < header / 2 * 8; ++i)
      found.push_back(static_cast<std::uint8_t>(in.bits(width)));
    ASSERT_TRUE(in.at_end());
    ASSERT_LT(found.size() - count, 8);
    found.resize(count);
    ASSERT_EQ(found, levels);
  }
}

// Few letters, so that strings share long prefixes.
std::string random_text(std::mt19937& random, std::size_t common) {
  std::string text(common, 'm');
  for (std::size_t size = random() % 4; size > 0; --size)
    text += std::string_view("\0a\x7F\xFF", 4)[random() % 4];
  return text;
}

TEST(Page, StringBoundsAreExactOrEncloseAllValues) {
  std::mt19937 random(3);
  for (std::size_t round = 0; round < 2000; ++round) {
    ColumnData data;
    std::vector<std::string> values(1 + random() % 9);
    for (std::string& value : values) append_string(data.values, value = random_text(random, round % 70));
    Buffer out;
    const Chunk::Page page =
        append_page(out, *Compressor::borrow(), {.type = {Scalar::kBinary}}, data, values.size());
    const auto [min, max] = std::ranges::minmax(values);
    ASSERT_FALSE(page.unordered);
    ASSERT_TRUE(page.min_exact ? page.min == min : page.min <= min && min.size() > 64);
    ASSERT_TRUE(page.max_exact ? page.max == max : page.max > max && max.size() > 64);
  }
}

TEST(Page, BoundsLeaveOutTheFillersOfNulls) {
  ColumnData data;
  for (const std::uint32_t value : {7U, 0U, UINT32_MAX}) {
    data.nulls.append_raw(value == 0);
    data.values.append_raw(value);
  }
  Buffer out;
  const Chunk::Page page = append_page(out, *Compressor::borrow(),
                                       {.type = {.scalar = Scalar::kUInt32, .nullable = true}}, data, 3);
  EXPECT_EQ(page.nulls, 1);
  EXPECT_EQ(page.min, std::string_view("\7\0\0\0", 4));
  EXPECT_EQ(page.max, "\xFF\xFF\xFF\xFF");
}

}  // namespace
}  // namespace walsift::parquet
