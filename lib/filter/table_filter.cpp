#include "filter/table_filter.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <set>

#include "filter/predicate.h"
#include "filter/table_entry.h"

namespace walsift {
namespace {

bool covers(const TableEntry& entry, const Table& table) {
  return entry.pattern.matches(table.schema, table.name) || (table.parent && covers(entry, *table.parent));
}

// An entry that names a table overrides the patterns that also match it.
std::vector<const TableEntry*> deciding_entries(std::span<const TableEntry> entries, const Table& table) {
  std::vector<const TableEntry*> found;
  for (const TableEntry& entry : entries) {
    if (covers(entry, table)) found.push_back(&entry);
  }
  const auto has_wildcard = [](const TableEntry* entry) { return entry->pattern.has_wildcard(); };
  if (!std::ranges::all_of(found, has_wildcard)) std::erase_if(found, has_wildcard);
  return found;
}

std::vector<std::size_t> column_indexes(std::span<const std::string> names, const Table& table) {
  std::vector<std::size_t> indexes(names.empty() ? table.columns.size() : 0);
  std::iota(indexes.begin(), indexes.end(), 0);
  for (const std::string& name : names) indexes.push_back(find_column(table, name));
  std::ranges::sort(indexes);
  return indexes;
}

TablePlan plan_for(std::span<const TableEntry* const> entries, const Table& table) {
  if (entries.empty()) return {.columns = column_indexes({}, table)};
  TablePlan plan{.columns = column_indexes(entries.front()->columns, table)};
  Expression any{.kind = Expression::Kind::kOr};
  for (const TableEntry* entry : entries) {
    if (column_indexes(entry->columns, table) != plan.columns) {
      throw UsageError("its entries have different column lists", "Give each of them the same list.");
    }
    if (entry->where) any.arguments.push_back(*entry->where);
  }
  if (any.arguments.size() == entries.size()) plan.filter = std::make_shared<const Predicate>(any, table);
  return plan;
}

}  // namespace

struct TableFilter::State {
  std::vector<std::string> texts;
  std::vector<TableEntry> entries;
  std::vector<std::atomic<bool>> matched;

  bool match(std::string_view schema, std::string_view name) {
    bool any = false;
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (!entries[i].pattern.matches(schema, name)) continue;
      matched[i].store(true, std::memory_order_relaxed);
      any = true;
    }
    return any;
  }
};

TableFilter::TableFilter(std::vector<std::string> entries) : state_(std::make_shared<State>()) {
  for (const std::string& text : entries) state_->entries.push_back(parse_table_entry(text));
  state_->matched = std::vector<std::atomic<bool>>(entries.size());
  state_->texts = std::move(entries);
}

const std::vector<std::string>& TableFilter::entries() const { return state_->texts; }

Selection TableFilter::selection() const {
  if (state_->entries.empty()) return {};
  Selection selection;
  selection.matches = [state = state_](std::string_view schema, std::string_view name) {
    return state->match(schema, name);
  };
  std::set<TablePattern> distinct;
  for (const TableEntry& entry : state_->entries) distinct.insert(entry.pattern);
  if (std::ranges::none_of(distinct, &TablePattern::has_wildcard)) selection.literal_count = distinct.size();
  return selection;
}

TablePlan TableFilter::plan(const Table& table) const {
  try {
    return plan_for(deciding_entries(state_->entries, table), table);
  } catch (UsageError& error) {
    error.locate(fmt::format("--table for {}", table.qualified_name()));
    throw;
  }
}

std::vector<std::string> TableFilter::unmatched() const {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < state_->entries.size(); ++i) {
    if (!state_->matched[i]) names.push_back(state_->entries[i].pattern.text());
  }
  return names;
}

}  // namespace walsift
