#include "sink/columnar/block.h"

#include <gtest/gtest.h>

#include <random>

#include "pg/types/numeric.h"
#include "sink/columnar/cell_text.h"
#include "sink/columnar/cell_writer.h"

namespace walsift {
namespace {

TEST(Strings, ReadBackWhicheverWayTheyWereWritten) {
  Buffer whole, grown;
  const std::vector<std::size_t> sizes = {0, 1, 127, 128, 16'383, 16'384, 2'097'152, 5};
  for (const std::size_t size : sizes) {
    const std::string text(size, static_cast<char>('a' + size % 26));
    append_string(whole, text);
    const std::size_t start = begin_string(grown);
    grown.append(text);
    end_string(grown, start);
  }
  EXPECT_TRUE(whole.text() == grown.text());
  CellWalker cells(whole, 0);
  for (const std::size_t size : sizes) {
    EXPECT_TRUE(as_text(cells.next()) == std::string(size, static_cast<char>('a' + size % 26))) << size;
  }
}

Block arrays_of(const std::vector<std::size_t>& lengths) {
  Block block{.rows = lengths.size()};
  ColumnData& data = block.columns.emplace_back();
  for (const std::size_t length : lengths) {
    data.values.append(std::string(length, static_cast<char>(length)));
    data.elements += length;
    data.end_row();
  }
  return block;
}

TEST(Block, AppendingMovesTheEndsOfArrays) {
  Block joined;
  for (const auto& part : std::vector<std::vector<std::size_t>>{{2, 0}, {0}, {3, 1}})
    joined.append(arrays_of(part));
  const Block expected = arrays_of({2, 0, 0, 3, 1});
  EXPECT_EQ(joined.rows, 5);
  EXPECT_EQ(joined.columns[0].ends.text(), expected.columns[0].ends.text());
  EXPECT_EQ(joined.columns[0].values.text(), expected.columns[0].values.text());
}

std::string random_decimal(std::mt19937& random, unsigned whole_digits, unsigned scale) {
  std::string text = random() % 2 == 0 ? "-" : "";
  text += whole_digits == 0 ? '0' : static_cast<char>('1' + random() % 9);
  for (unsigned i = 1; i < whole_digits; ++i) text += static_cast<char>('0' + random() % 10);
  if (scale > 0) text += '.';
  for (unsigned i = 0; i < scale; ++i)
    text += static_cast<char>('0' + (i % 5 == 0 ? 1 + random() % 9 : random() % 10));
  return text;
}

TEST(CellWriter, DecimalsOfEveryWidthKeepTheirText) {
  std::mt19937 random(1);
  const Type numeric{.kind = TypeKind::kNumeric};
  for (int round = 0; round < 5000; ++round) {
    const auto precision = static_cast<std::uint8_t>(1 + random() % ColumnType::kMaxPrecision);
    const auto scale = static_cast<std::uint8_t>(random() % (precision + 1U));
    const auto whole = static_cast<unsigned>(random() % (precision - scale + 1U));
    const std::string text = random_decimal(random, scale == 0 ? std::max(whole, 1U) : whole, scale);
    const ColumnType type{.scalar = Scalar::kDecimal, .precision = precision, .scale = scale};
    const std::string datum = parse_numeric(text).value_or("");
    ColumnData data;
    ASSERT_TRUE(CellWriter(numeric, type, Audience::kClickHouse)
                    .append({Value::State::kStored, to_bytes(datum)}, data))
        << text;
    ASSERT_EQ(data.values.size(), type.width());
    Buffer printed;
    append_cell_text(type, data.values.bytes(), printed);
    ASSERT_EQ(printed.text(), text);
  }
}

TEST(CellWriter, TextThatIsNotUtf8LeavesNoTrace) {
  const Type text{.kind = TypeKind::kText};
  const CellWriter writer(text, {.scalar = Scalar::kText, .nullable = true}, Audience::kClickHouse);
  ColumnData data;
  writer.append({Value::State::kStored, to_bytes("ż")}, data);
  EXPECT_THROW(writer.append({Value::State::kStored, to_bytes("a\xFF")}, data), UnprintableValue);
  EXPECT_EQ(data.values.text(), "\2ż");
  EXPECT_EQ(data.nulls.size(), 1);
}

}  // namespace
}  // namespace walsift
