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
#include "sink/clickhouse/ttl_rules.h"

namespace walsift {
namespace {

bool is_of_identity(const TableDefinition::Column& column, const TableDefinition& table) {
  return sql::names_in(table.clause("ORDER BY")).contains(column.name) ||
         (!table.designed.empty() && sql::names_in(table.clause("PARTITION BY")).contains(column.name));
}

bool is_blank_in_markers(const TableDefinition::Column& column, const TableDefinition& table) {
  return column.origin != TableDefinition::Origin::kWalsift && !keeps_past(table) &&
         !is_of_identity(column, table);
}

bool mistakes_markers(std::string_view expression, const TableDefinition& table) {
  const std::set<std::string> names = sql::names_in(expression);
  return !names.contains("_is_deleted") && std::ranges::any_of(table.columns, [&](const auto& column) {
    return names.contains(column.name) &&
           (is_blank_in_markers(column, table) || (is_expiring(table, column) && !keeps_past(table)));
  });
}

bool picks_markers(const TtlRule& rule, const TableDefinition& table) {
  return rule.picks_markers() && mode_of(table) != Mode::kHistory;
}

bool deletes_markers(const TtlRule& rule, const TableDefinition& table) {
  return picks_markers(rule, table) || (rule.deletes && mistakes_markers(rule.text, table));
}

// The user's columns stand for those that they are computed from.
void add_columns_read(std::string_view expression, const TableDefinition& table,
                      std::set<std::string>& names) {
  for (const std::string& name : sql::names_in(expression)) {
    const TableDefinition::Column* const column = table.find(name);
    if (column == nullptr || !names.insert(name).second || column->origin != TableDefinition::Origin::kUser)
      continue;
    for (const auto& [keyword, text] : column->clauses) {
      if (keyword == "DEFAULT" || keyword == "MATERIALIZED" || keyword == "ALIAS")
        add_columns_read(text, table, names);
    }
  }
}

std::set<std::string> deciding_columns(const TableDefinition& table) {
  std::set<std::string> names;
  for (const TtlRule& rule : ttl_rules(table.clause("TTL"))) {
    if (rule.deletes) add_columns_read(rule.text, table, names);
  }
  return names;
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
  return sql::list(ttl_rules(table.clause("TTL")), [&](const TtlRule& rule) {
    if (!deletes_markers(rule, table)) return rule.text;
    if (rule.condition.empty()) return rule.text + " WHERE NOT _is_deleted";
    return fmt::format("{} WHERE ({}) AND (NOT _is_deleted)", rule.moment, rule.condition);
  });
}

std::string check_sparing_markers(const TableDefinition::Element& element, const TableDefinition& table) {
  const bool may_refuse = element.body.starts_with(" CHECK ") && mistakes_markers(element.body, table);
  return may_refuse ? element.body + " OR _is_deleted" : element.body;
}

bool ttl_picks_markers(const TableDefinition& table) {
  return std::ranges::any_of(ttl_rules(table.clause("TTL")),
                             [&](const TtlRule& rule) { return picks_markers(rule, table); });
}

TtlHazard remaining_ttl_hazard(const TableDefinition& table) {
  if (mode_of(table) == Mode::kHistory) return {};
  TtlHazard hazard{.inherent = inherent_ttl_hazard(ttl_sparing_markers(table))};
  for (const std::string& name : deciding_columns(table)) {
    const TableDefinition::Column& column = *table.find(name);
    if (column.origin == TableDefinition::Origin::kWalsift && hazard.inherent.empty() &&
        name != "_is_deleted")
      hazard.inherent = inherent_ttl_hazard(name);  // a column of the user's may read it
    if (column.origin != TableDefinition::Origin::kSource || is_of_identity(column, table)) continue;
    // ClickHouse takes neither into a sorting key.
    if (column.type.find("JSON") != std::string::npos) hazard.inherent = "reads the JSON column " + name;
    if (column.clauses.contains("TTL"))
      hazard.inherent = fmt::format("reads {}, which has a TTL of its own", name);
    hazard.columns.push_back(column.number);
  }
  return hazard;
}

bool expires_by_commit_time(const TableDefinition& table) {
  std::set<std::string> names = deciding_columns(table);
  for (const TableDefinition::Column& column : table.columns) {
    if (const auto ttl = column.clauses.find("TTL"); ttl != column.clauses.end())
      add_columns_read(ttl->second, table, names);
  }
  return names.contains("_commit_ts");
}

// The earliest marker that a row can have is the likeliest to have expired.
std::optional<std::string> query_for_exposed_rows(const TableDefinition& table,
                                                  const std::string& quoted_name, Timestamp first_marker) {
  std::vector<TtlRule> rules = ttl_rules(table.clause("TTL"));
  std::erase_if(rules, [&](const TtlRule& rule) { return !deletes_markers(rule, table); });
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
