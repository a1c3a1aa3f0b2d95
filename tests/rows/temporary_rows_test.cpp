#include "rows/temporary_rows.h"

#include <gmock/gmock.h>

#include <vector>

namespace walsift {
namespace {

constexpr Oid kLastingTable{20000}, kTemporaryTable{30000};

std::vector<CatalogRow> rows_of(Oid table, char persistence) {
  const Oid type{raw(table) + 1}, array{raw(table) + 2}, index{raw(table) + 3};
  return {ClassRow{.oid = table, .persistence = persistence, .kind = 'r'},
          TypeRow{.oid = type, .relation = table}, TypeRow{.oid = array, .element = type},
          AttributeRow{.relation = table, .number = 1}, IndexRow{.index = index, .relation = table}};
}

TEST(TemporaryRows, AreToldFromTheOthersAndLeftOut) {
  Catalog catalog;
  for (const CatalogRow& row : rows_of(kLastingTable, 'p')) catalog.put(row);
  EXPECT_FALSE(without_temporary_rows(catalog).has_value());
  for (const CatalogRow& row : rows_of(kTemporaryTable, 't')) catalog.put(row);

  for (const CatalogRow& row : rows_of(kLastingTable, 'p')) EXPECT_FALSE(is_temporary_row(row, catalog));
  for (const CatalogRow& row : rows_of(kTemporaryTable, 't')) EXPECT_TRUE(is_temporary_row(row, catalog));
  const Catalog lasting = without_temporary_rows(catalog).value();
  EXPECT_EQ(lasting.all<TypeRow>().size(), 2U);
  EXPECT_THAT(lasting.all<AttributeRow>(), testing::ElementsAre(testing::Key(RowKey{kLastingTable, 1})));
  EXPECT_EQ(lasting.all<IndexRow>().size(), 1U);
}

}  // namespace
}  // namespace walsift
