#include "sink/clickhouse/markers.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <set>
#include <vector>

#include "pg/time.h"
#include "sink/clickhouse/designed.h"
#include "sink/clickhouse/sql.h"

namespace walsift {
namespace {

struct TtlRule {
  std::string text, moment, condition;
  bool deletes_markers = false;
};

bool is_blank_in_markers(const TableDefinition::Column& column, const TableDefinition& table) {
  const bool places =
      !table.designed.empty() && sql::names_in(table.clause("PARTITION BY")).contains(column.name);
  return column.origin != TableDefinition::Origin::kWalsift && !keeps_past(table) && !places &&
         !sql::names_in(table.clause("ORDER BY")).contains(column.name);
}

bool mistakes_markers(std::string_view expression, const TableDefinition& table) {
  const std::set<std::string> names = sql::names_in(expression);
  return !names.contains("_is_deleted") && std::ranges::any_of(table.columns, [&](const auto& column) {
    return names.contains(column.name) && is_blank_in_markers(column, table);
  });
}

std::vector<TtlRule> ttl_rules(const TableDefinition& table) {
  constexpr auto kParts = std::to_array<std::string_view>({"WHERE", "TO", "RECOMPRESS", "GROUP BY"});
  std::vector<TtlRule> rules;
  bool groups = false;  // after GROUP BY, a comma need not begin a rule
  for (const std::string& text : sql::split_list(table.clause("TTL"))) {
    sql::Clauses parts = sql::split_clauses(text, kParts);
    groups |= parts.contains("GROUP BY");
    const bool deletes = !groups && !parts.contains("TO") && !parts.contains("RECOMPRESS");
    rules.push_back({text, parts[""], parts["WHERE"], deletes && mistakes_markers(text, table)});
  }
  return rules;
}

// To ClickHouse, the moment 0 means never.
std::string has_expired(const TtlRule& rule) {
  return fmt::format("(toInt64(toDateTime64({0}, 0)) != 0 AND toDateTime64({0}, 0) <= now() AND ({1}))",
                     rule.moment, rule.condition.empty() ? "1" : rule.condition);
}

// As `CellWriter::append_blank` writes it: even a NULL has the time beneath it.
std::string marker_value(const TableDefinition::Column& column, const std::string& time) {
  const std::string type = sql::text(column.type);
  std::string nothing = fmt::format("defaultValueOfTypeName({})", type);
  if (column.origin == TableDefinition::Origin::kUser) {
    for (const char* keyword : {"DEFAULT", "MATERIALIZED", "ALIAS"}) {
      const auto found = column.clauses.find(keyword);
      if (found != column.clauses.end()) return fmt::format("CAST({}, {})", found->second, type);
    }
    return nothing;
  }
  if (column.type.starts_with("Date")) return fmt::format("CAST({}, {})", time, type);
  if (column.type.starts_with("Nullable(Date"))
    return fmt::format("nullIf(CAST({0}, {1}), CAST({0}, {1}))", time, type);
  return nothing;
}

}  // namespace

std::string ttl_sparing_markers(const TableDefinition& table) {
  return sql::list(ttl_rules(table), [](const TtlRule& rule) {
    if (!rule.deletes_markers) return rule.text;
    if (rule.condition.empty()) return rule.text + " WHERE NOT _is_deleted";
    return fmt::format("{} WHERE ({}) AND (NOT _is_deleted)", rule.moment, rule.condition);
  });
}

std::string check_sparing_markers(const TableDefinition::Element& element, const TableDefinition& table) {
  const bool may_refuse = element.body.starts_with(" CHECK ") && mistakes_markers(element.body, table);
  return may_refuse ? element.body + " OR _is_deleted" : element.body;
}

// The earliest marker that a row can have is the likeliest to have expired.
std::optional<std::string> query_for_exposed_rows(const TableDefinition& table,
                                                  const std::string& quoted_name, Timestamp first_marker) {
  std::vector<TtlRule> rules = ttl_rules(table);
  std::erase_if(rules, std::not_fn(&TtlRule::deletes_markers));
  if (rules.empty()) return std::nullopt;
  const std::string time = fmt::format("greatest(_commit_ts, fromUnixTimestamp64Micro(toInt64({}), 'UTC'))",
                                       first_marker + kUnixMicrosAtEpoch);
  std::vector<std::string> kept, marker;
  for (const TableDefinition::Column& column : table.columns) {
    const std::string name = sql::name(column.name);
    const bool is_blank = is_blank_in_markers(column, table);
    if (!is_blank) kept.push_back(name);
    marker.push_back(is_blank ? fmt::format("{} AS {}", marker_value(column, time), name) : name);
  }
  return fmt::format(
      "SELECT 1 FROM (SELECT {0} FROM (SELECT {1} FROM {2} WHERE NOT _is_deleted AND NOT ifNull({3}, 0))) "
      "WHERE {3} LIMIT 1",
      sql::list(marker, std::identity()), sql::list(kept, std::identity()), quoted_name,
      sql::list(rules, has_expired, " OR "));
}

}  // namespace walsift
