#include <gmock/gmock.h>

#include <bit>
#include <charconv>
#include <cmath>
#include <random>

#include "pg/types/encoding.h"
#include "pg/types/floats.h"
#include "pg/types/jsonb.h"
#include "pg/types/numeric.h"

namespace walsift {
namespace {

using enum TypeKind;
using testing::HasSubstr;
using testing::ThrowsMessage;

Type type_of(TypeKind kind, Storage storage = {-1, 4}) {
  return {.name = "t", .kind = kind, .storage = storage, .major = 18};
}

Type array_of(Type element) {
  Type array = type_of(kArray);
  array.element = std::make_shared<const Type>(std::move(element));
  return array;
}

std::string text_of(const Type& type, std::string_view datum) {
  Buffer out;
  append_datum_text(type, to_bytes(datum), out);
  return std::string(out.text());
}

std::string reprinted(const Type& type, std::string_view text) {
  const std::optional<std::string> datum = parse_datum(type, text);
  return datum ? text_of(type, *datum) : "refused";
}

template <class T>
std::string float_text(T value) {
  Buffer out;
  append_float(out, value);
  return std::string(out.text());
}

// The expected texts here are PostgreSQL's.
TEST(Floats, AvoidOnlyTheDigitsThatLieHalfway) {
  EXPECT_EQ(float_text(1e23), "9.999999999999999e+22");
  EXPECT_EQ(float_text(1e16), "1e+16");
  EXPECT_EQ(float_text(7.76e17), "7.76e+17");
  EXPECT_EQ(float_text(1.89e7F), "1.89e+07");
}

TEST(Floats, ReadBackAsTheSameBits) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 20'000; ++i) {
    const auto value = std::bit_cast<double>(random());
    if (!std::isfinite(value)) continue;
    const std::string text = float_text(value);
    double parsed = 0;
    std::from_chars(text.data(), text.data() + text.size(), parsed);
    ASSERT_EQ(parsed, value) << text;
  }
}

TEST(Numeric, ComparesAndScalesAsIntegersDo) {
  std::mt19937_64 random(2);
  const auto draw = [&] { return static_cast<std::int64_t>(random()) >> (8 + random() % 56); };
  for (int i = 0; i < 3000; ++i) {
    const std::int64_t a = draw();
    const std::int64_t b = draw();
    const int scale = static_cast<int>(random() % 30);
    const std::string x = parse_numeric(std::to_string(a) + "e-" + std::to_string(scale)).value_or("");
    const std::string y = parse_numeric(std::to_string(b) + "0e-" + std::to_string(scale + 1)).value_or("");
    ASSERT_EQ(Numeric(to_bytes(x)).compare(Numeric(to_bytes(y))), a <=> b);
    ASSERT_EQ(static_cast<std::int64_t>(Numeric(to_bytes(y)).scaled(76, scale).value[0]), b);
  }
}

TEST(Numeric, IsWrittenWithinItsRoom) {
  std::vector<std::string> texts = {"NaN", "Infinity", "-Infinity", "0", "0.000", "0.00001"};
  for (std::size_t whole = 1; whole < 70; whole += 3) {
    for (std::size_t scale = 0; scale < 70; scale += 5)
      texts.push_back("-" + std::string(whole, '7') + (scale == 0 ? "" : "." + std::string(scale, '3')));
  }
  for (const std::string& text : texts) {
    const std::string datum = parse_numeric(text).value_or("");
    const Numeric number(to_bytes(datum));
    std::string room(number.text_room() + 1, '#');
    EXPECT_EQ(std::string(room.data(), number.write_text(room.data())), text);
    EXPECT_EQ(room.back(), '#') << text;
    room.assign(kMaxShortNumericSize, '#');
    char* const end = write_short_numeric(room.data(), to_bytes(datum));
    EXPECT_TRUE(end != nullptr ? std::string(room.data(), end) == text : text.size() > 40) << text;
  }
}

TEST(Timestamps, LoseTheZerosAtTheEndOfTheirFraction) {
  for (const std::string fraction : {"", ".1", ".12", ".103", ".0004", ".10005", ".000006", ".999999"}) {
    const std::string text = "2026-03-01 09:30:00" + fraction;
    EXPECT_EQ(reprinted(type_of(kTimestamp, {8, 8}), text), text);
  }
}

TEST(Literals, AreReadAsPostgreSqlReadsThem) {
  EXPECT_EQ(reprinted(type_of(kNumeric), " -1.50E1 "), "-15.0");
  EXPECT_EQ(reprinted(type_of(kBool), "OFF"), "f");
  EXPECT_EQ(reprinted(type_of(kInterval), "14 months -1 week 90 min"), "1 year 2 mons -7 days +01:30:00");
  EXPECT_EQ(reprinted(type_of(kTimeTz), "9:30-05:30"), "09:30:00-05:30");
  EXPECT_EQ(reprinted(type_of(kInet), "0:0::1/128"), "::1");
  EXPECT_EQ(reprinted(type_of(kJsonb), R"({"bb":1,"a":[1.0,"\u00e9"],"bb":2})"),
            R"({"a": [1.0, "é"], "bb": 2})");
  EXPECT_EQ(reprinted(array_of(type_of(kText)), R"([0:1]={ a b ,"NULL"})"), R"([0:1]={"a b","NULL"})");
}

TEST(Literals, AreRefusedUnlessTheirMeaningIsCertain) {
  for (const auto& [kind, text] :
       std::initializer_list<std::pair<TypeKind, const char*>>{{kInt2, "32768"},
                                                               {kNumeric, "1e200000"},
                                                               {kDate, "2023-02-29"},
                                                               {kDate, "01/02/2020"},
                                                               {kTimestamp, "now"},
                                                               {kTimeTz, "09:30"},
                                                               {kInterval, "1.5 days"},
                                                               {kInterval, "5"},
                                                               {kInterval, "3000000000 days"},
                                                               {kInet, "1.2.3.4/33"},
                                                               {kJsonb, "[1,]"},
                                                               {kUuid, "12"}}) {
    EXPECT_EQ(reprinted(type_of(kind), text), "refused") << text;
  }
}

TEST(Encoding, SingleBytesComeBackFromUtf8) {
  constexpr int kLatin9 = 16;
  const Encoding encoding(kLatin9);
  EXPECT_EQ(to_utf8(encoding, "\xA4"), "€");
  for (int byte = 1; byte < 256; ++byte) {
    const std::string stored(1, static_cast<char>(byte));
    EXPECT_EQ(encoding.from_utf8(to_utf8(encoding, stored)), stored);
  }
  EXPECT_EQ(encoding.from_utf8("名"), std::nullopt);
}

TEST(Limits, StoredJsonbMayBeDeeperThanAnyStack) {
  constexpr std::uint32_t kDepth = 300'000;
  using namespace jsonb_layout;
  Buffer datum;
  for (std::uint32_t inner = kDepth - 1; inner > 0; --inner) {
    const std::uint32_t kind = static_cast<std::uint32_t>(Jsonb::Kind::kContainer) << kKindShift;
    datum.append_raw(std::array{jsonb_layout::kArray | 1, kind | (8 * inner - 4)});
  }
  datum.append_raw(jsonb_layout::kArray);
  EXPECT_EQ(text_of(type_of(kJsonb), datum.text()), std::string(kDepth, '[') + std::string(kDepth, ']'));
  EXPECT_TRUE(jsonb_equal(jsonb_root(datum.bytes()), jsonb_root(datum.bytes())));
}

TEST(Limits, LiteralsMayNotBe) {
  const auto nested = [](std::size_t depth, char open, char close) {
    return std::string(depth, open) + "1" + std::string(depth, close);
  };
  EXPECT_EQ(reprinted(type_of(kJsonb), nested(999, '[', ']')), nested(999, '[', ']'));
  EXPECT_EQ(reprinted(type_of(kJsonb), nested(1'000'000, '[', ']')), "refused");
  const Type numbers = array_of(type_of(kInt4, {4, 4}));
  EXPECT_EQ(reprinted(numbers, nested(6, '{', '}')), nested(6, '{', '}'));
  EXPECT_EQ(reprinted(numbers, nested(7, '{', '}')), "refused");
}

TEST(Limits, SizesThatTheBytesCannotFillCostNoMemory) {
  Buffer compressed;
  compressed.append_raw(std::array<std::uint32_t, 2>{0x3FFFFFFF, 0});
  Arena arena;
  EXPECT_THAT([&] { inflate_value(compressed.bytes(), arena); }, ThrowsMessage<Error>(HasSubstr("claims")));
  EXPECT_EQ(arena.size(), 0);

  Buffer array;
  array.append_raw(std::array<std::uint32_t, 5>{1, 0, 23, 100'000'000, 1});
  EXPECT_THAT([&] { text_of(array_of(type_of(kInt4, {4, 4})), array.text()); },
              ThrowsMessage<Error>(HasSubstr("malformed")));
}

TEST(DamagedValues, GiveTextInUtf8OrAnError) {
  const std::vector<std::pair<Type, std::string>> samples = {
      {type_of(kJsonb), R"({"a": [1.5, "é", {"b": null}], "cc": true})"},
      {array_of(type_of(kNumeric)), "{{1e9,NULL},{-0.001,NaN}}"},
      {array_of(type_of(kText)), "{é,NULL,abc}"},
      {type_of(kInterval), "1 year 2 days 03:04:05"},
      {type_of(kInet), "::1/64"}};
  std::mt19937 random(3);
  int errors = 0;
  for (int i = 0; i < 5000; ++i) {
    const auto& [type, text] = samples[random() % samples.size()];
    std::string datum = parse_datum(type, text).value_or("");
    datum.at(random() % datum.size()) = static_cast<char>(random());
    if (random() % 4 == 0) datum.resize(random() % datum.size());
    try {
      ASSERT_TRUE(is_valid_utf8(text_of(type, datum)));
    } catch (const Error&) {
      ++errors;
    }
  }
  EXPECT_THAT(errors, testing::AllOf(testing::Gt(500), testing::Lt(4500)));
}

}  // namespace
}  // namespace walsift
