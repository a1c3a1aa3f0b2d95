#include "export/table_choice.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/human.h"
#include "filter/predicate.h"

namespace walsift {
namespace {

bool matches(const TablePattern& pattern, const Table& table) {
  return pattern.matches(table.schema, table.name) || (table.parent && matches(pattern, *table.parent));
}

// Only a likely slip is refused, as the table or the column may be made later.
void check_as_string(const std::string& name, const DecodeStart& start) {
  const std::size_t dot = name.rfind('.');
  const std::string cause = fmt::format("--as-string {} names no column", name);
  if (dot == std::string::npos) throw UsageError(cause, "Write TABLE.COLUMN.");
  const std::string table_name = name.substr(0, dot);
  std::vector<std::string> columns;
  for (const auto& table : start.tables) {
    for (const Column& column : table->root().columns) {
      if (names_column(name, table->root(), column)) return;
      if (names_column(table_name + "." + column.name, table->root(), column)) columns.push_back(column.name);
    }
  }
  if (const std::optional<std::string> nearest = nearest_name(name.substr(dot + 1), columns)) {
    throw UsageError(cause, fmt::format("Did you mean {}.{}?", table_name, *nearest));
  }
}

}  // namespace

TableChoice::TableChoice(TableFilter filter, MappingOptions mapping)
    : filter_(std::move(filter)), mapping_(std::move(mapping)), unused_as_string_(mapping_.as_string) {
  for (const std::string& entry : filter_.entries()) patterns_.push_back(parse_table_entry(entry).pattern);
}

Layout TableChoice::layout(const Table& root) const {
  std::erase_if(unused_as_string_, [&](const std::string& name) {
    return std::ranges::any_of(root.columns,
                               [&](const Column& column) { return names_column(name, root, column); });
  });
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

std::optional<std::string> TableChoice::rebound_column(const AlteredRelation& relation) const {
  const auto filter = filter_.plan(*relation.after).filter;
  if (!filter) return std::nullopt;
  for (const std::string& name : filter->columns()) {
    const Column& now = relation.after->columns[find_column(*relation.after, name)];
    const auto then = std::ranges::find(relation.before->columns, name, &Column::name);
    if (then == relation.before->columns.end() || then->number != now.number ||
        !prints_alike(*then->type, *now.type)) {
      return name;
    }
  }
  return std::nullopt;
}

void TableChoice::check(const DecodeStart& start, bool is_new_export) const {
  for (const auto& table : start.selected) {
    if (!table->parent || filter_.plan(*table).columns.size() == filter_.plan(table->root()).columns.size())
      continue;
    throw UsageError(fmt::format("{} has a column list of its own, but is exported as a part of {}",
                                 table->qualified_name(), table->root().qualified_name()),
                     "Give the list for the partitioned table.");
  }
  if (!is_new_export) return;
  for (const std::string& name : mapping_.as_string) check_as_string(name, start);
}

}  // namespace walsift
