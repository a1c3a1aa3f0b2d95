#include <gmock/gmock.h>

#include <random>
#include <string>
#include <vector>

#include "base/error.h"
#include "inspect/common/fields_json.h"
#include "inspect/dump/record_json.h"
#include "inspect/dump/record_text.h"

namespace walsift {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using namespace std::string_view_literals;

std::string words(std::string_view pattern, const Fields& fields) {
  ValuePrinter values(dialect_of(*find_major(18)));
  Buffer out;
  Wording(pattern).print(fields, values, out);
  return std::string(out.text());
}

std::string json(const Fields& fields) {
  Buffer out;
  print_json_members(fields, out);
  return std::string(out.text());
}

// A record with block 0 and main data. Its checksum is the reader's business.
class HandMadeRecord {
 public:
  HandMadeRecord(const Major& major, Rmgr rmgr, std::uint8_t info, Bytes block_data, Bytes main) {
    std::memset(bytes_.extend(RawRecord::kHeaderSize), 0, RawRecord::kHeaderSize);
    bytes_.append_raw(std::uint8_t{0});
    bytes_.append_raw(static_cast<std::uint8_t>(block_data.empty() ? 0 : 0x20));
    bytes_.append_raw(static_cast<std::uint16_t>(block_data.size()));
    bytes_.append_raw(RelFile{Oid{1663}, Oid{5}, Oid{16384}});
    bytes_.append_raw(std::uint32_t{7});
    if (!main.empty()) {
      bytes_.append_raw(std::uint8_t{255});
      bytes_.append_raw(static_cast<std::uint8_t>(main.size()));
    }
    bytes_.append(block_data);
    bytes_.append(main);
    store(bytes_.data(), static_cast<std::uint32_t>(bytes_.size()));
    bytes_.data()[16] = info;
    bytes_.data()[17] = static_cast<std::uint8_t>(rmgr);
    record.decode({bytes_.data(), Lsn{0x1000028}}, major);
  }

  Record record;

 private:
  Buffer bytes_;
};

TEST(Wording, AConditionHoldsForZeroButNotForFalseOrAnEmptyList) {
  Fields fields;
  fields.add("zero", 0U);
  fields.add("no", false);
  fields.add_list("none", [] {});
  fields.add("word", "a"sv);
  EXPECT_EQ(words("<zero?T|F><no?T|F><none?T|F><absent?T|F><word=a?T|F><word=b?T|F>", fields), "TFFFTF");
}

TEST(Wording, AListsObjectsHaveTheirOwnFields) {
  Fields fields;
  fields.add_objects("items", std::vector{1U, 2U}, [&](unsigned number) { fields.add("n", number); });
  fields.add("n", 9U);
  EXPECT_EQ(words("<items:count>: <items*-\\><n>|, >; <n>", fields), "2: ->1, ->2; 9");
  EXPECT_EQ(json(fields), R"("items":[{"n":1},{"n":2}],"n":9)");
}

TEST(Wording, LiteralTextOfAnyLengthIsKept) {
  for (std::size_t size = 0; size < 100; ++size) {
    const std::string text(size, 'x');
    EXPECT_EQ(words(text, {}), text);
  }
}

TEST(StructLayout, MembersLieAtTheirNaturalAlignment) {
  const struct {
    std::uint8_t a = 1;
    std::uint32_t b = 2;
    std::uint16_t skipped = 3;
    std::int64_t c = -4;
    std::uint16_t bits = 0b10;
  } stored;
  ByteCursor in({reinterpret_cast<const std::uint8_t*>(&stored), sizeof stored});
  Fields fields;
  StructLayout("u8 a, u32 b, u16 _, i64 c, bits16 low/high").read(in, fields);
  EXPECT_EQ(json(fields), R"("a":1,"b":2,"c":-4,"low":false,"high":true)");
}

TEST(Forms, EveryNamedTypeHasOne) {
  for (const Major& major : supported_majors()) {
    const RecordTypes types(major);
    const RecordType& unknown = types.of(Rmgr::kSequence, 0xF0);
    for (std::size_t id = 0; id < kBuiltinRmgrs; ++id) {
      for (unsigned code = 0; code < 256; code += 16) {
        const auto rmgr = static_cast<Rmgr>(id);
        const auto info = static_cast<std::uint8_t>(code);
        if (record_type_name(major, rmgr, info).starts_with("UNKNOWN")) continue;
        EXPECT_NE(&types.of(rmgr, info), &unknown) << major.number << record_type_name(major, rmgr, info);
      }
    }
  }
}

TEST(Forms, AShortRecordNamesTheFieldAndPrintsNothing) {
  const Major& major = *find_major(18);
  const RecordTypes types(major);
  const HandMadeRecord made(major, Rmgr::kHeap, 0x10, {}, to_bytes("12345"));
  Buffer out;
  EXPECT_THAT([&] { RecordTextPrinter(types, major, false, nullptr).print(made.record, out); },
              ThrowsMessage<Error>(HasSubstr("offset")));
  EXPECT_TRUE(out.empty());
}

// Mostly zeros and small numbers, so that counts are often plausible.
std::vector<std::uint8_t> random_bytes(std::mt19937& random) {
  std::vector<std::uint8_t> bytes(random() % 120);
  for (std::uint8_t& byte : bytes) {
    const auto kind = random() % 8;
    byte = static_cast<std::uint8_t>(kind == 0 ? random() : (kind == 1 ? random() % 4 : 0));
  }
  return bytes;
}

TEST(Forms, RandomContentGivesAWholeLineOrAnError) {
  std::mt19937 random(1);
  int printed = 0;
  int refused = 0;
  for (const Major& major : supported_majors()) {
    const RecordTypes types(major);
    RecordTextPrinter text(types, major, false, nullptr);
    RecordJsonPrinter as_json(types, nullptr);
    for (int round = 0; round < 10'000; ++round) {
      const auto rmgr = static_cast<Rmgr>(random() % kBuiltinRmgrs);
      const auto info = static_cast<std::uint8_t>(random() & 0xF0);
      const HandMadeRecord made(major, rmgr, info, random_bytes(random), random_bytes(random));
      Buffer out;
      try {
        text.print(made.record, out);
        ASSERT_TRUE(out.text().ends_with(", blkref #0: rel 1663/5/16384 blk 7\n"));
        as_json.print(made.record, out);
        ASSERT_TRUE(out.text().ends_with("}}\n"));
        ++printed;
      } catch (const Error&) {
        ASSERT_TRUE(out.empty()) << out.text();
        ++refused;
      }
    }
  }
  EXPECT_GT(printed, 1000);
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace walsift
