#include "rows/filter/entry_columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/option_names.h"
#include "rows/filter/predicate.h"

namespace walsift {
namespace {

using ColumnName = Binding::ColumnName;

void rename_columns(Expression& expression, const auto& new_name) {
  if (expression.kind == Expression::Kind::kColumn) expression.text = new_name(expression.text);
  for (Expression& argument : expression.arguments) rename_columns(argument, new_name);
}

// Null for a column that was dropped, or is not there yet.
const Column* tied_column(const Binding& binding, const Table& table, const std::string& name) {
  const std::int16_t number = number_of(binding, name);
  if (number != ColumnName::kNotFound) return table.column(number);
  if (std::ranges::count(table.virtual_columns, name) > 0) {
    throw UsageError(fmt::format("\"{}\" is a virtual generated column, whose values are not stored", name),
                     "Use the columns that it is computed from.");
  }
  return &table.columns[find_column(table, name)];
}

// A binding from a later moment may know of columns that are still to come.
bool is_gone(const Table& table, std::int16_t number) {
  return table.column(number) == nullptr && std::cmp_less_equal(number, table.slots.size());
}

// The entry, with numbers in the place of names.
std::pair<std::set<std::int16_t>, std::optional<Expression>> by_numbers(const Table& table,
                                                                        BoundEntry bound) {
  std::set<std::int16_t> listed;
  for (const std::string& name : bound.entry->columns) listed.insert(number_of(*bound.binding, name));
  std::erase_if(listed, [&](std::int16_t number) { return is_gone(table, number); });
  std::optional<Expression> where = bound.entry->where;
  if (where) {
    rename_columns(*where,
                   [&](const std::string& name) { return std::to_string(number_of(*bound.binding, name)); });
  }
  return {std::move(listed), std::move(where)};
}

bool same_expression(const Expression& a, const Expression& b) {
  return a.kind == b.kind && a.text == b.text &&
         std::ranges::equal(a.arguments, b.arguments, same_expression);
}

}  // namespace

std::vector<ColumnName> column_names(const TableEntry& entry) {
  std::set<std::string> names(entry.columns.begin(), entry.columns.end());
  if (entry.where) collect_columns(*entry.where, names);
  std::vector<ColumnName> columns;
  columns.reserve(names.size());
  for (const std::string& name : names) columns.push_back({name});
  return columns;
}

void tie_columns(Binding& binding, const Table& table) {
  if (binding.first_columns == 0) binding.first_columns = static_cast<std::int16_t>(table.slots.size());
  for (ColumnName& each : binding.columns) {
    if (!is_gone(table, each.number)) continue;
    const Column* const named = table.column_named(each.name);
    if (named != nullptr && (each.number == ColumnName::kNotFound || named->number > binding.first_columns))
      each.number = named->number;
  }
}

Binding carried_over(Binding binding, const Table& from, const Table& to) {
  binding.first_columns = static_cast<std::int16_t>(to.slots.size());
  for (ColumnName& each : binding.columns) {
    if (each.number == ColumnName::kNotFound) continue;
    const Column* const source = from.column(each.number);
    const Column* const same = source == nullptr ? nullptr : to.column_named(source->name);
    each.number = same == nullptr ? ColumnName::kDropped : same->number;
  }
  return binding;
}

std::int16_t number_of(const Binding& binding, std::string_view name) {
  const auto found = std::ranges::find(binding.columns, name, &ColumnName::name);
  return found == binding.columns.end() ? ColumnName::kNotFound : found->number;
}

std::vector<std::size_t> listed_indexes(const TableEntry& entry, const Binding& binding, const Table& table) {
  std::vector<std::size_t> indexes(entry.columns.empty() ? table.columns.size() : 0);
  std::iota(indexes.begin(), indexes.end(), 0);
  for (const std::string& name : entry.columns) {
    if (const Column* const column = tied_column(binding, table, name))
      indexes.push_back(static_cast<std::size_t>(column - table.columns.data()));
  }
  std::ranges::sort(indexes);
  indexes.erase(std::ranges::unique(indexes).begin(), indexes.end());
  return indexes;
}

Expression current_condition(const Expression& where, const Binding& binding, const Table& table) {
  Expression condition = where;
  rename_columns(condition, [&](const std::string& name) {
    if (const Column* const column = tied_column(binding, table, name)) return column->name;
    throw UsageError(
        fmt::format("the row filter reads the column \"{}\", which was dropped", name),
        worded("Go on from there with another filter. An export needs <reload> for that, with a base "
               "backup from after the drop."));
  });
  return condition;
}

bool mean_the_same(const Table& table, BoundEntry a, BoundEntry b) {
  const auto is_loose = [](const ColumnName& each) { return each.number == ColumnName::kNotFound; };
  if (std::ranges::any_of(a.binding->columns, is_loose) ||
      std::ranges::any_of(b.binding->columns, is_loose) ||
      a.entry->columns.empty() != b.entry->columns.empty()) {
    return false;
  }
  const auto [list_a, where_a] = by_numbers(table, a);
  const auto [list_b, where_b] = by_numbers(table, b);
  return list_a == list_b &&
         (where_a && where_b ? same_expression(*where_a, *where_b) : !where_a && !where_b);
}

}  // namespace walsift
