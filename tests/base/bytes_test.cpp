#include <gmock/gmock.h>

#include <random>
#include <string>
#include <vector>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"
#include "base/json_text.h"

namespace walsift {
namespace {

using testing::StartsWith;
using testing::ThrowsMessage;

TEST(Buffer, KeepsItsContentWhileItGrows) {
  std::mt19937 random(1);
  Buffer buffer;
  std::string expected;
  for (int i = 0; i < 500; ++i) {
    const std::string piece(random() % 300, static_cast<char>(i));
    buffer.append(piece);
    expected += piece;
  }
  EXPECT_EQ(buffer.text(), expected);
}

TEST(Buffer, KeepsOnlyWhatIsAdvancedOver) {
  Buffer buffer;
  buffer.append('[');
  char* const room = buffer.prepare_text(1000);
  EXPECT_GE(buffer.capacity(), 1001U);
  std::memcpy(room, "abc", 3);
  buffer.advance_to(room + 2);
  buffer.append_raw(std::uint16_t{0x5D21});
  EXPECT_EQ(buffer.text(), "[ab!]");
}

TEST(Arena, NeverMovesWhatItHandedOut) {
  std::mt19937 random(2);
  Arena arena(256);
  std::vector<std::pair<Bytes, std::string>> copies;
  std::size_t total = 0;
  for (int i = 0; i < 500; ++i) {
    const std::string piece(random() % (i % 10 == 0 ? 2000 : 60), static_cast<char>(i));
    copies.emplace_back(arena.copy(to_bytes(piece)), piece);
    total += piece.size();
  }
  for (const auto& [copy, original] : copies) EXPECT_EQ(as_text(copy), original);
  EXPECT_EQ(arena.size(), total);
  arena.clear();
  EXPECT_EQ(arena.size(), 0U);
}

TEST(ByteCursor, ReadsLittleEndianFieldsAndAlignsFromItsOwnStart) {
  ByteCursor in(to_bytes("?\x01___\x02\x03\x04\x05rest").subspan(1));
  EXPECT_EQ(in.read<std::uint8_t>("flag"), 1);
  in.align(4);
  EXPECT_EQ(in.read<std::uint32_t>("word"), 0x05040302U);
  in.align(4);
  EXPECT_EQ(as_text(in.rest()), "rest");
}

TEST(ByteCursor, AShortReadNamesTheField) {
  ByteCursor in(to_bytes("abc"));
  EXPECT_THAT([&] { in.read<std::uint32_t>("xmax"); },
              ThrowsMessage<Error>(StartsWith("xmax needs 4 bytes, found 3")));
}

TEST(ByteCursor, RefusesASizeThatWouldWrapAround) {
  ByteCursor in(to_bytes("abc"));
  in.skip(2, "head");
  EXPECT_THROW(in.take(SIZE_MAX, "body"), Error);
  EXPECT_THROW(read_at<std::uint8_t>(to_bytes("abc"), SIZE_MAX, "field"), Error);
  EXPECT_THROW(read_at<std::uint16_t>(to_bytes("abc"), 2, "field"), Error);
}

TEST(JsonString, EscapesTheSameWhereverACharacterFallsInABlock) {
  const std::vector<std::pair<std::string, std::string>> pieces = {{"\"", R"(\")"}, {"\\", R"(\\)"},
                                                                   {"\n", R"(\n)"}, {"\x01", R"(\u0001)"},
                                                                   {"é", "é"},      {"\xFF", "\uFFFD"}};
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    std::string text, expected = "\"";
    const std::size_t kinds = 1 + random() % pieces.size(), longest_run = 1 + random() % 40;
    for (std::size_t count = random() % 12; count > 0; --count) {
      const std::string plain(random() % longest_run, static_cast<char>('a' + count));
      const auto& [piece, escaped] = pieces[random() % kinds];
      const bool ends_plain = count == 1 && trial % 2 == 0;
      text += plain + (ends_plain ? "" : piece);
      expected += plain + (ends_plain ? "" : escaped);
    }
    const std::vector<char> exact(text.begin(), text.end());  // so that ASan sees a read past its end
    Buffer out;
    append_json_string(out, {exact.data(), exact.size()});
    ASSERT_EQ(out.text(), expected + '"');
  }
}

TEST(Error, KeepsThePlaceThatWasSetFirst) {
  Error error("the cause", "The remedy.");
  EXPECT_STREQ(error.what(), "the cause\nhint: The remedy.");
  error.locate("inner");
  error.locate("outer");
  EXPECT_STREQ(error.what(), "inner: the cause\nhint: The remedy.");
}

}  // namespace
}  // namespace walsift
