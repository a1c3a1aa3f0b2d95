// The stored forms of geometry that today's PostGIS does not write. tests/e2e/test_postgis.py has all others.

#include "pg/types/postgis.h"

#include <gtest/gtest.h>

#include "pg/types/type.h"

namespace walsift {
namespace {

using namespace std::string_literals;

// SELECT 'SRID=4326;POINT(1 2)'::geometry
constexpr std::string_view kPointText = "0101000020E6100000000000000000F03F0000000000000040";

std::string stored_point(char flags, std::size_t padding) {
  return "\x00\x10\xE6"s + flags + std::string(padding, '\x7F') + parse_spatial(kPointText).value().substr(4);
}

std::string spatial_text(const std::string& datum) {
  Buffer out;
  append_spatial_text(to_bytes(datum), out);
  return std::string(out.text());
}

TEST(Postgis, TheSameFlagMeansReadOnlyInVersion1AndFurtherFlagsInVersion2) {
  EXPECT_EQ(spatial_text(stored_point(0x10, 0)), kPointText);
  EXPECT_EQ(spatial_text(stored_point(0x50, 8)), kPointText);
}

TEST(Postgis, AGeodeticBoxHasThreeDimensions) {
  EXPECT_EQ(spatial_text(stored_point(0x04, 16)), kPointText);
  EXPECT_EQ(spatial_text(stored_point(0x0C, 24)), kPointText);
}

TEST(Postgis, WhatIsTooNewOrTooDeepIsUnprintable) {
  EXPECT_THROW(spatial_text(stored_point('\x80', 0)), UnprintableValue);
  std::string nested = "\0\0\0\x40"s;
  for (int depth = 0; depth < 1000; ++depth) nested += "\x07\0\0\0\x01\0\0\0"s;
  EXPECT_THROW(spatial_text(nested), UnprintableValue);
}

TEST(Postgis, ACountIsHeldAgainstTheBytes) {
  EXPECT_THROW(spatial_text("\0\0\0\x40\x02\0\0\0\xFF\xFF\xFF\xFF"s), Error);
  EXPECT_THROW(spatial_text(stored_point(0x40, 0) + "x"), Error);
}

}  // namespace
}  // namespace walsift
