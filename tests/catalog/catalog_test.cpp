#include <gmock/gmock.h>

#include <sstream>

#include "base/error.h"
#include "base/file.h"
#include "catalog/source/snapshot.h"
#include "catalog/table_builder.h"

namespace walsift {
namespace {

constexpr const char* kShop = WALSIFT_TESTDATA "/shop/catalog.json";

ClassRow relation_named(const Catalog& catalog, std::string_view name) {
  for (const auto& [key, relation] : catalog.all<ClassRow>()) {
    if (relation.name == name) return relation;
  }
  throw Error("no such relation");
}

// The sample is of the first release, so its rows lack the columns that were added since.
TEST(Snapshot, IsWrittenAsItWasRead) {
  const Snapshot snapshot = read_snapshot(kShop);
  const std::string written = snapshot_to_json(snapshot.catalog, snapshot.moment);
  std::istringstream lines(read_file(kShop));
  std::size_t place = 0;
  for (std::string line; std::getline(lines, line);) {
    place = written.find(line.substr(0, line.find(']')), place);
    ASSERT_NE(place, std::string::npos) << line;
  }
  EXPECT_NE(place, 0);
  const Snapshot again = snapshot_from_json(written, "text");
  EXPECT_EQ(snapshot_to_json(again.catalog, again.moment), written);
}

TEST(Snapshot, KeepsANameThatIsNotUtf8) {
  Snapshot snapshot = read_snapshot(kShop);
  ClassRow orders = relation_named(snapshot.catalog, "orders");
  orders.name = "caf\xE9 \"\\\n";
  snapshot.catalog.put(orders);
  const Snapshot read = snapshot_from_json(snapshot_to_json(snapshot.catalog, snapshot.moment), "text");
  EXPECT_EQ(read.catalog.find<ClassRow>(orders.oid)->name, orders.name);
}

TEST(CatalogMoment, OfAPrimarySeesByXidNotByLsn) {
  const CatalogMoment moment{1, Lsn{100}, Lsn{100},
                             XidSnapshot{FullXid{5}, FullXid{9}, {FullXid{5}, FullXid{7}}}};
  EXPECT_EQ(moment.reflects(FullXid{6}, Lsn{50}), true);
  EXPECT_EQ(moment.reflects(FullXid{7}, Lsn{50}), false);
  EXPECT_EQ(moment.reflects(FullXid{9}, Lsn{50}), false);
}

TEST(CatalogMoment, OfAStandbyMayOrMayNotSeeWhatWasReplayedMeanwhile) {
  const CatalogMoment moment{1, Lsn{100}, Lsn{200}, std::nullopt};
  EXPECT_EQ(moment.reflects(FullXid{6}, Lsn{99}), true);
  EXPECT_EQ(moment.reflects(FullXid{6}, Lsn{100}), std::nullopt);
  EXPECT_EQ(moment.reflects(FullXid{6}, Lsn{200}), false);
}

TEST(Catalog, FollowsTwoRelationsThatSwapFilesAndBack) {
  Catalog catalog = read_snapshot(kShop).catalog;
  const ClassRow orders = relation_named(catalog, "orders");
  const ClassRow products = relation_named(catalog, "products");
  ClassRow new_orders = orders;
  ClassRow new_products = products;
  std::swap(new_orders.file_number, new_products.file_number);
  const CatalogChange first{orders, new_orders};
  const CatalogChange second{products, new_products};

  catalog.apply(first);
  catalog.apply(second);
  EXPECT_EQ(catalog.relation_in(orders.file())->name, "products");
  EXPECT_EQ(catalog.relation_in(products.file())->name, "orders");
  catalog.apply(second.reversed());
  catalog.apply(first.reversed());
  EXPECT_EQ(catalog.relation_in(orders.file())->name, "orders");
  EXPECT_EQ(catalog.relation_in(products.file())->name, "products");
}

TEST(TableBuilder, BuildsWhatTheShopsSqlDeclares) {
  const Catalog catalog = read_snapshot(kShop).catalog;
  TableBuilder builder(catalog);
  const Table& orders = *builder.table(relation_named(catalog, "orders").oid)->table;
  EXPECT_EQ(orders.qualified_name(), "public.orders");
  EXPECT_THAT(orders.key, testing::ElementsAre(0));
  ASSERT_EQ(orders.columns.size(), 8U);
  EXPECT_EQ(orders.columns[0].identity, 'a');
  EXPECT_EQ(orders.columns[5].type->name, "order_status");
  EXPECT_TRUE(orders.columns[5].not_null);
  EXPECT_FALSE(orders.columns[6].not_null);
  EXPECT_EQ(builder.table(relation_named(catalog, "orders_pkey").oid), nullptr);
}

TEST(TableBuilder, RefusesATableThatLacksAColumn) {
  Catalog catalog = read_snapshot(kShop).catalog;
  const Oid orders = relation_named(catalog, "orders").oid;
  catalog.apply({catalog.all<AttributeRow>().at({orders, 2}), std::nullopt});
  EXPECT_THAT([&] { TableBuilder(catalog).table(orders); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("lacks column 2 of public.orders")));
}

}  // namespace
}  // namespace walsift
