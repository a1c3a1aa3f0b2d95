#include "sink/compare/expiry.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "sink/clickhouse/sql.h"

namespace walsift {
namespace {

// Whether it gives the same for a row of a backup as it did when the row was loaded.
bool follows_from_source(std::string_view expression, const TableDefinition& table, std::size_t depth = 0) {
  return depth <= table.columns.size() &&
         std::ranges::all_of(sql::names_in(expression), [&](const std::string& name) {
           const TableDefinition::Column* const column = table.find(name);
           if (column == nullptr || column->origin == TableDefinition::Origin::kSource) return true;
           if (column->origin == TableDefinition::Origin::kWalsift)
             return name == "_is_deleted" || name == "_rel";
           const std::string value = value_in_new_row(*column);
           return value.find("now") == std::string::npos && value.find("today(") == std::string::npos &&
                  follows_from_source(value, table, depth + 1);
         });
}

}  // namespace

// To ClickHouse, the moment 0 means never. A row of a backup does not tell when it was last changed.
Expiry expiry_of(const TableDefinition& table) {
  constexpr auto kParts = std::to_array<std::string_view>({"WHERE", "TO", "RECOMPRESS", "GROUP BY"});
  Expiry expiry;
  for (const std::string& rule : sql::split_list(table.clause("TTL"))) {
    sql::Clauses parts = sql::split_clauses(rule, kParts);
    if (parts.contains("TO") || parts.contains("RECOMPRESS")) continue;
    if (parts.contains("WHERE") && parts["WHERE"] == "_is_deleted") continue;
    if (parts.contains("GROUP BY")) return {"1", false};
    const std::string& moment = parts[""];
    if (follows_from_source(rule, table)) {
      expiry.condition +=
          fmt::format(" OR (toInt64(toDateTime64({0}, 0)) != 0 AND toDateTime64({0}, 0) <= now() AND ({1}))",
                      moment, parts.contains("WHERE") ? parts["WHERE"] : "1");
    } else if (sql::names_in(moment) == std::set<std::string>{"_commit_ts"}) {
      expiry = {fmt::format("{} OR toDateTime64({}, 0) <= now()", expiry.condition, moment), false};
    } else {
      return {"1", false};
    }
  }
  return expiry;
}

std::string value_in_new_row(const TableDefinition::Column& column) {
  for (const char* const keyword : {"DEFAULT", "MATERIALIZED", "ALIAS"}) {
    const auto found = column.clauses.find(keyword);
    if (found != column.clauses.end())
      return fmt::format("CAST({}, {})", found->second, sql::text(column.type));
  }
  return fmt::format("defaultValueOfTypeName({})", sql::text(column.type));
}

}  // namespace walsift
