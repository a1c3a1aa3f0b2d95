#include "base/crc32c_inline.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace walsift {
namespace {

TEST(Crc32c, GivesTheStandardCheckValue) {
  EXPECT_EQ(crc32c(to_bytes("123456789")), 0xE3069283);
  EXPECT_EQ(portable_crc32c(to_bytes("1234"), to_bytes("56789")), 0xE3069283);
}

// The second piece never takes the widest vectors, so a processor that has them runs every way.
TEST(Crc32c, IsTheSameByEveryWayForEverySize) {
  std::vector<std::uint8_t> data(19000);
  std::ranges::generate(data, std::mt19937(1));
  const Bytes header = Bytes(data).first(20);
  for (std::size_t size = 0; size <= data.size(); size += size < 1500 ? 1 : 61) {
    const Bytes piece = Bytes(data).last(size);
    const std::uint32_t expected = portable_crc32c(piece, header);
    ASSERT_EQ(crc32c(piece, header), expected) << size;
    with_inline_crc32c([&](const auto& crc) { ASSERT_EQ(crc(piece, header), expected) << size; });
    ASSERT_EQ(crc32c(header, piece), portable_crc32c(header, piece)) << size;
    ASSERT_EQ(extend_crc32c(crc32c(header), piece), portable_crc32c(header, piece)) << size;
  }
}

}  // namespace
}  // namespace walsift
