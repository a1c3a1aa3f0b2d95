#include "export/table_choice.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/human.h"

namespace walsift {
namespace {

bool matches(const TablePattern& pattern, const Table& table) {
  return pattern.matches(table.schema, table.name) || (table.parent && matches(pattern, *table.parent));
}

void check_as_string(const std::string& name, const DecodeStart& start) {
  std::vector<std::string> candidates;
  for (const auto& table : start.tables) {
    for (const Column& column : table->root().columns) {
      if (names_column(name, table->root(), column)) return;
      candidates.push_back(table->root().name + "." + column.name);
    }
  }
  const std::optional<std::string> nearest = nearest_name(name, candidates);
  if (!nearest && name.find('.') != std::string::npos) return;  // its table may be made later
  const std::string table = name.substr(0, name.rfind('.') + 1);
  if (!table.empty() && !nearest->starts_with(table)) return;
  throw UsageError(fmt::format("--as-string {} names no column", name),
                   nearest ? fmt::format("Did you mean {}?", *nearest) : "Write TABLE.COLUMN.");
}

}  // namespace

TableChoice::TableChoice(TableFilter filter, MappingOptions mapping)
    : filter_(std::move(filter)), mapping_(std::move(mapping)) {
  for (const std::string& entry : filter_.entries()) patterns_.push_back(parse_table_entry(entry).pattern);
}

Layout TableChoice::layout(const Table& root) const {
  return map_table(root, filter_.plan(root).columns, mapping_);
}

bool TableChoice::covers(const Table& root) const {
  return patterns_.empty() ||
         std::ranges::any_of(patterns_, [&](const TablePattern& pattern) { return matches(pattern, root); });
}

std::vector<bool> TableChoice::covering_entries(const Table& table) const {
  std::vector<bool> covering;
  if (!filter_.plan(table).filter) return covering;
  for (const TablePattern& pattern : patterns_) covering.push_back(matches(pattern, table));
  return covering;
}

bool TableChoice::same_rows(const Table& a, const Table& b) const {
  return covering_entries(a) == covering_entries(b);
}

void TableChoice::check(const DecodeStart& start, bool is_new_export) const {
  for (const auto& table : start.selected) {
    if (!table->parent || filter_.plan(*table).columns.size() == filter_.plan(table->root()).columns.size()) continue;
    throw UsageError(fmt::format("{} has a column list of its own, but is exported as a part of {}",
                                 table->qualified_name(), table->root().qualified_name()),
                     "Give the list for the partitioned table.");
  }
  if (!is_new_export) return;
  for (const std::string& name : mapping_.as_string) check_as_string(name, start);
}

}  // namespace walsift
