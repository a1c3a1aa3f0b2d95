#include "sink/clickhouse/ttl_rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/ascii.h"
#include "sink/clickhouse/sql_reading.h"
#include "sink/columnar/layout.h"

namespace walsift {
namespace {

bool rules_out_markers(std::span<const sql::Token> condition) {
  constexpr auto kSparing = std::to_array<std::string_view>(
      {"not_is_deleted", "_is_deleted=0", "_is_deleted=false", "_is_deleted==0", "_is_deleted!=1"});
  if (condition.empty()) return false;
  const int depth = condition.front().depth;
  const auto outside = [depth](std::string_view word) {
    return [depth, word](const sql::Token& each) { return each.depth == depth && each.text == word; };
  };
  if (condition.front().text == "(" && std::ranges::find_if(condition, outside(")")) == condition.end() - 1)
    return rules_out_markers(condition.subspan(1, condition.size() - 2));
  if (std::ranges::any_of(condition, outside("OR"))) return false;
  if (const auto both = std::ranges::find_if(condition, outside("AND")); both != condition.end())
    return rules_out_markers({condition.begin(), both}) || rules_out_markers({both + 1, condition.end()});
  std::string words;
  for (const sql::Token& token : condition) words += to_lower(token.text);
  std::erase_if(words, [](char c) { return c == '(' || c == ')' || c == '`' || c == '"'; });
  return std::ranges::count(kSparing, words) > 0;
}

bool chooses(std::string_view expression) {
  constexpr auto kChoices = std::to_array<std::string_view>({"if", "multiif", "case", "nullif", "?"});
  return std::ranges::any_of(sql::tokens(expression), [&](const sql::Token& token) {
    return std::ranges::count(kChoices, to_lower(token.text)) > 0;
  });
}

// A later version has a later `_commit_ts`, and so outlasts the earlier ones if that just gives the moment.
bool is_harmless(const std::string& name, const TtlRule& rule) {
  if (name == "_commit_ts") return !sql::names_in(rule.condition).contains(name) && !chooses(rule.moment);
  return !is_reserved_column(name) || name == "_rel" || (name == "_is_deleted" && rule.spares_markers());
}

}  // namespace

bool TtlRule::spares_markers() const { return rules_out_markers(sql::tokens(condition)); }

bool TtlRule::picks_markers() const {
  const std::set<std::string> names = sql::names_in(text);
  return deletes && (names.contains("_is_deleted") || names.contains("_op")) && !spares_markers();
}

std::vector<TtlRule> ttl_rules(std::string_view ttl) {
  constexpr auto kParts = std::to_array<std::string_view>({"WHERE", "TO", "RECOMPRESS", "GROUP BY"});
  std::vector<TtlRule> rules;
  bool groups = false;  // after GROUP BY, a comma need not begin a rule
  for (const std::string& text : sql::split_list(ttl)) {
    sql::Clauses parts = sql::split_clauses(text, kParts);
    groups |= parts.contains("GROUP BY");
    const bool deletes = !groups && !parts.contains("TO") && !parts.contains("RECOMPRESS");
    rules.push_back({text, parts[""], parts["WHERE"], deletes, groups});
  }
  return rules;
}

std::string inherent_ttl_hazard(std::string_view ttl) {
  for (const TtlRule& rule : ttl_rules(ttl)) {
    if (rule.groups) return "has GROUP BY";
    if (!rule.deletes) continue;
    for (const std::string& name : sql::names_in(rule.text)) {
      if (!is_harmless(name, rule)) return fmt::format("chooses rows by {}", name);
    }
  }
  return {};
}

}  // namespace walsift
