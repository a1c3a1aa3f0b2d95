#include <gmock/gmock.h>

#include <random>
#include <regex>

#include "rows/filter/predicate.h"
#include "rows/filter/table_entry.h"
#include "rows/filter/table_filter.h"

namespace walsift {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// public.t (a int, b int)
Table two_integers() {
  const auto integer = std::make_shared<const Type>(
      Type{.oid = Oid{23}, .base_oid = Oid{23}, .name = "int4", .kind = TypeKind::kInt4, .storage = {4, 4}});
  return {
      .schema = "public",
      .name = "t",
      .columns = {{.name = "a", .number = 1, .type = integer}, {.name = "b", .number = 2, .type = integer}},
      .slots = {{integer->storage, 0}, {integer->storage, 1}}};
}

TablePlan plan_of(std::vector<std::string> entries) {
  const TableFilter filter(std::move(entries));
  Table table = two_integers();
  table.bindings = filter.selection().selector->bind(table, {});
  return filter.plan(table);
}

std::optional<bool> answer(const std::string& condition, Value a, Value b) {
  RowContext context;
  return plan_of({"t WHERE (" + condition + ")"}).filter->accepts(std::array{a, b}, context);
}

std::string repeated(std::string_view text, std::size_t count) {
  std::string all;
  for (std::size_t i = 0; i < count; ++i) all += text;
  return all;
}

constexpr std::array<std::uint8_t, 4> kBytesOfOne = {1, 0, 0, 0};
constexpr Value kOne{Value::State::kStored, kBytesOfOne};
constexpr Value kNull{};
constexpr Value kUnknown{Value::State::kUnknown};

TEST(Wildcard, AgreesWithARegularExpression) {
  std::mt19937 random(1);
  for (int i = 0; i < 1000; ++i) {
    Wildcard wildcard;
    std::string expression;
    for (auto steps = random() % 6; steps > 0; --steps) {
      const char step = "ab*?"[random() % 4];
      if (step == '*') wildcard.add_any_text();
      if (step == '?') wildcard.add_any_character();
      if (step >= 'a') wildcard.add_literal(step);
      expression += step >= 'a' ? std::string(1, step) : std::string(step == '*' ? ".*" : ".");
    }
    std::string text;
    for (auto size = random() % 7; size > 0; --size) text += "ab"[random() % 2];
    ASSERT_EQ(wildcard.matches(text), std::regex_match(text, std::regex(expression)))
        << expression << " " << text;
  }
}

TEST(TableEntry, NamesFoldAndQuoteAsInSql) {
  EXPECT_TRUE(parse_table_entry(" ONLY Orders\r\n").pattern.matches("public", "orders"));
  EXPECT_TRUE(parse_table_entry(R"("A.b"."c""d")").pattern.matches("A.b", "c\"d"));
  EXPECT_TRUE(parse_table_entry("*.caf?").pattern.matches("any", "café"));
  EXPECT_FALSE(parse_table_entry(R"("a*")").pattern.matches("public", "ab"));
  EXPECT_THAT(parse_table_entry(R"(t(A, "B"))").columns, ElementsAre("a", "B"));
}

TEST(TableEntry, MistakesAreNamed) {
  for (const auto& mistake : std::initializer_list<std::pair<const char*, const char*>>{
           {"a, b", "several tables"},
           {"a.b.c", "more than two parts"},
           {"\"a", "not closed"},
           {"a (x, x)", "twice"},
           {"a WHERE (true); DROP TABLE a", "more than"},
           {"a WHERE (x ILIKE 'a')", "ILIKE"},
           {"a WHERE (x IN (SELECT 1))", "subquery"},
           {"a WHERE (x + 1 = 2)", "operator +"},
           {"\xff", "UTF-8"}}) {
    EXPECT_THAT([&] { parse_table_entry(mistake.first); },
                ThrowsMessage<UsageError>(HasSubstr(mistake.second)));
  }
}

TEST(TableFilter, ANameOverridesAPatternAndFiltersAddUp) {
  EXPECT_THAT(plan_of({"*", "t (b)"}).columns, ElementsAre(1));
  EXPECT_EQ(plan_of({"t WHERE (a = 2)", "t"}).filter, nullptr);
  RowContext context;
  EXPECT_EQ(plan_of({"t WHERE (a = 2)", "t WHERE (b = 1)"}).filter->accepts(std::array{kOne, kOne}, context),
            true);
  EXPECT_THAT([] { plan_of({"t (a)", "t (b)"}); },
              ThrowsMessage<UsageError>(HasSubstr("different column lists")));
}

TEST(Predicate, AnUnknownValueMattersOnlyWhereItCouldChangeTheAnswer) {
  EXPECT_EQ(answer("a = 1 OR b = 1", kOne, kUnknown), true);
  EXPECT_EQ(answer("b = 1 AND a = 2", kOne, kUnknown), false);
  EXPECT_EQ(answer("a = 1 AND b = 1", kOne, kUnknown), std::nullopt);
  EXPECT_EQ(answer("a = 1 OR b = 1", kNull, kUnknown), std::nullopt);
  EXPECT_EQ(answer("a = b", kNull, kUnknown), false);
  EXPECT_EQ(answer("b NOT IN (1, 2)", kOne, kUnknown), std::nullopt);
}

TEST(Limits, LongListsAndDeepConditionsWork) {
  EXPECT_EQ(answer("a IN (" + repeated("2, ", 5000) + "1)", kOne, kOne), true);
  EXPECT_EQ(answer(repeated("a = 2 OR ", 1000) + "a = 1", kOne, kOne), true);
  EXPECT_EQ(answer(repeated("NOT ", 190) + "a = 1", kOne, kOne), true);
}

}  // namespace
}  // namespace walsift
