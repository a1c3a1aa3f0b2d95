#include "rows/tables/schema.h"

#include <gmock/gmock.h>

#include "catalog/source/snapshot.h"
#include "rows/resume_state.h"

namespace walsift {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Holds the table that is or was called orders.
class OrdersSelector final : public Selector {
 public:
  Bindings bind(const Table& table, const Bindings& held) override {
    return table.name == "orders" ? Bindings{{.entry = "orders"}} : held;
  }
  Bindings lend(const Table& /*partition*/, const Table& /*root*/) const override { return {}; }
  std::vector<std::string> entries_naming(std::string_view /*schema*/, std::string_view name) const override {
    return std::vector<std::string>(name == "orders" ? 1 : 0, "orders");
  }
  bool is_named(const Table& table) const override { return table.is_bound(); }
  bool covers_children(const Table& /*table*/) const override { return false; }
  bool lists_columns(const Table& /*table*/) const override { return false; }
  std::vector<std::string> remarks(const Table& /*table*/) const override { return {}; }
};

class ShopSchema : public testing::Test {
 protected:
  // Such as "rename bought +-": the action, the table, and whether it is selected before and after.
  std::vector<std::string> settle() {
    std::vector<std::string> steps;
    for (const TableTransition& transition : schema.settle()) {
      for (const Notice& step : describe(transition)) {
        steps.push_back(std::string(action_name(step.action)) + " " +
                        (step.after ? step.after : step.before)->name + (step.selected_before ? " +" : " -") +
                        (step.selected_after ? "+" : "-"));
      }
    }
    return steps;
  }

  template <class Row>
  void change(std::uint32_t part, auto&& edit) {
    const Row before = catalog.all<Row>().at({orders, part});
    Row after = before;
    edit(after);
    schema.apply({before, after});
  }

  Catalog catalog = read_snapshot(WALSIFT_TESTDATA "/shop/catalog.json").catalog;
  Selection selection{std::make_shared<OrdersSelector>(), 1};
  Schema schema{catalog, selection};
  Oid orders = schema.all().back().table->oid;
};

TEST_F(ShopSchema, ANewFileIsNoStep) {
  change<ClassRow>(0, [](ClassRow& row) { row.file_number = Oid{99999}; });
  EXPECT_THAT(settle(), IsEmpty());
}

TEST_F(ShopSchema, ARenameAndANewColumnNameAreTwoSteps) {
  change<AttributeRow>(2, [](AttributeRow& row) { row.name = "buyer"; });
  change<ClassRow>(0, [](ClassRow& row) { row.name = "bought"; });
  EXPECT_THAT(settle(), ElementsAre("rename bought ++", "alter bought ++"));
}

TEST_F(ShopSchema, ARenamedEnumLabelAltersTheTablesThatUseIt) {
  const EnumRow label = catalog.all<EnumRow>().begin()->second;
  EnumRow renamed = label;
  renamed.label = "new";
  schema.apply({label, renamed});
  EXPECT_THAT(settle(), ElementsAre("alter orders ++"));
}

TEST_F(ShopSchema, RollsBackToTheLastCommit) {
  change<AttributeRow>(2, [](AttributeRow& row) { row.name = "buyer"; });
  schema.commit();
  schema.apply({*catalog.find<ClassRow>(orders), std::nullopt});
  EXPECT_THAT(settle(), ElementsAre("drop orders +-"));
  schema.roll_back();
  EXPECT_EQ(schema.find(orders)->table->columns[1].name, "buyer");
}

TEST_F(ShopSchema, ANameThatIsRolledBackLeavesNoHold) {
  const ClassRow other = *catalog.find<ClassRow>(schema.all().front().table->oid);
  ClassRow renamed = other;
  renamed.name = "orders";
  schema.apply({other, renamed});
  EXPECT_THAT(settle(), ElementsAre("rename orders -+"));
  schema.roll_back();
  EXPECT_FALSE(schema.find(other.oid)->selected);
}

TEST_F(ShopSchema, ASelectionIsCertainOnlyWhileItsTablesAreProven) {
  EXPECT_TRUE(schema.selection_is_certain());
  schema.set_unproven(orders, true);
  settle();
  EXPECT_FALSE(schema.selection_is_certain());
}

TEST_F(ShopSchema, TheStateForResumingIsReadAsItWasWritten) {
  const ResumeFacts facts{
      {FullXid{(1ULL << 33) + 5}, {{orders, FullXid{7}}}, Lsn{0x1'00000028}}, FullXid{1ULL << 33}, {orders}};
  const std::string text = encode_resume_state(facts, &catalog);
  const ResumeState state = decode_resume_state(text, {{orders, Lsn{1}}});
  EXPECT_EQ(state.facts, facts);
  EXPECT_EQ(encode_resume_state(state.facts, &state.catalog.value()), text);
  EXPECT_FALSE(decode_resume_state(encode_resume_state(facts, nullptr), {}).catalog.has_value());
}

TEST_F(ShopSchema, AStateOfVersion1DoesNotVouchForTheTablesThatWereAdded) {
  const Coverage coverage =
      decode_resume_state("walsift-resume 1 700 0 16777216\n", {{orders, Lsn{1}}}).facts.coverage;
  EXPECT_EQ(coverage, (Coverage{FullXid{700}, {{orders, kMaxFullXid}}, Lsn{16777216}}));
}

}  // namespace
}  // namespace walsift
