#include "filter/table_filter.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <numeric>

#include "base/ascii.h"
#include "base/human.h"
#include "filter/predicate.h"
#include "filter/published.h"
#include "filter/table_entry.h"
#include "types/quoted_name.h"

namespace walsift {
namespace {

using Entries = std::vector<const TableEntry*>;

bool has_wildcard(const TableEntry* entry) { return entry->pattern.has_wildcard(); }

bool covers(const TableEntry& entry, const Table& table) {
  return entry.pattern.matches(table.schema, table.name) || (table.parent && covers(entry, *table.parent));
}

// A --table entry, and what has been seen of the tables that it may mean.
struct TypedEntry {
  TableEntry entry;
  bool matched = false;
  std::optional<std::string> namesake;
  std::vector<std::string> similar;

  // The table's own name counts most, as a forgotten schema is the usual mistake.
  void note_miss(std::string_view schema, std::string_view name) {
    constexpr std::size_t kKept = 100;
    const std::string typed = entry.pattern.name.text();
    const std::string qualified = fmt::format("{}.{}", quoted_name(schema), quoted_name(name));
    if (to_lower(name) == to_lower(typed)) {
      namesake = qualified;
    } else if (similar.size() < kKept &&
               (typed == "*" || nearest_name(typed, std::array{std::string(name)}))) {
      similar.push_back(typed == "*" ? fmt::format("{}.*", quoted_name(schema)) : qualified);
    }
  }

  std::string suggestion() const {
    const std::optional<std::string> nearest =
        namesake ? namesake : nearest_name(entry.pattern.text(), similar);
    return nearest ? fmt::format("Did you mean {}?", *nearest) : "";
  }
};

// An entry that names a table overrides the patterns that also match it.
Entries deciding_entries(std::span<const TypedEntry> typed, const Table& table) {
  Entries found;
  for (const TypedEntry& each : typed) {
    if (covers(each.entry, table)) found.push_back(&each.entry);
  }
  if (!std::ranges::all_of(found, has_wildcard)) std::erase_if(found, has_wildcard);
  return found;
}

struct ParsedPublication {
  bool via_root = false;
  std::vector<TableEntry> entries;

  // Here it is the other way round: a whole schema outweighs a table's filter.
  const TableEntry* find(std::string_view schema, std::string_view name) const {
    const TableEntry* found = nullptr;
    for (const TableEntry& entry : entries) {
      if (entry.pattern.matches(schema, name) && (found == nullptr || has_wildcard(&entry))) found = &entry;
    }
    return found;
  }

  // The entry that decides, and how many levels above `table` its rows are published.
  std::pair<const TableEntry*, int> decide(const Table& table) const {
    const TableEntry* const own = find(table.schema, table.name);
    if (!table.parent || (own != nullptr && !via_root)) return {own, 0};
    const auto [inherited, level] = decide(*table.parent);
    return inherited == nullptr ? std::pair(own, 0) : std::pair(inherited, via_root ? level + 1 : 0);
  }
};

// As in PostgreSQL, only those count that publish a partition's rows as those of the highest ancestor.
Entries deciding_entries(std::span<const ParsedPublication> publications, const Table& table) {
  Entries found;
  int highest = 0;
  for (const ParsedPublication& publication : publications) {
    const auto [entry, level] = publication.decide(table);
    if (entry == nullptr || level < highest) continue;
    if (level > std::exchange(highest, level)) found.clear();
    found.push_back(entry);
  }
  return found;
}

std::vector<std::size_t> column_indexes(std::span<const std::string> names, const Table& table) {
  std::vector<std::size_t> indexes(names.empty() ? table.columns.size() : 0);
  std::iota(indexes.begin(), indexes.end(), 0);
  for (const std::string& name : names) indexes.push_back(find_column(table, name));
  std::ranges::sort(indexes);
  return indexes;
}

TablePlan plan_for(const Entries& entries, const Table& table) {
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
  std::vector<TypedEntry> typed;
  std::mutex mutex;  // for what `typed` has seen
  std::vector<ParsedPublication> publications;
  std::set<std::pair<std::string, std::string>> unpublishable;

  bool match(std::string_view schema, std::string_view name) {
    const auto has_it = [&](const ParsedPublication& each) { return each.find(schema, name) != nullptr; };
    bool any = std::ranges::any_of(publications, has_it) &&
               !unpublishable.contains({std::string(schema), std::string(name)});
    const std::scoped_lock lock(mutex);
    for (TypedEntry& each : typed) {
      if (each.entry.pattern.matches(schema, name)) any = each.matched = true;
      if (!each.matched) each.note_miss(schema, name);
    }
    return any;
  }
};

TableFilter::TableFilter(std::vector<std::string> entries) : TableFilter(std::move(entries), {}) {}

TableFilter::TableFilter(std::vector<std::string> entries, const Published& published)
    : state_(std::make_shared<State>()) {
  for (const std::string& text : entries) state_->typed.push_back({parse_table_entry(text)});
  state_->texts = std::move(entries);
  state_->unpublishable = published.unpublishable;
  for (const Publication& publication : published.publications) {
    ParsedPublication& parsed = state_->publications.emplace_back(ParsedPublication{publication.via_root});
    for (const std::string& text : publication.entries) {
      parsed.entries.push_back(
          parse_table_entry(text, fmt::format("--publication {}, table", publication.name)));
      state_->texts.push_back(text);
    }
  }
}

const std::vector<std::string>& TableFilter::entries() const { return state_->texts; }

Selection TableFilter::selection() const {
  if (state_->texts.empty()) return {};
  Selection selection;
  selection.matches = [state = state_](std::string_view schema, std::string_view name) {
    return state->match(schema, name);
  };
  std::set<TablePattern> distinct;
  for (const TypedEntry& each : state_->typed) distinct.insert(each.entry.pattern);
  for (const ParsedPublication& publication : state_->publications) {
    for (const TableEntry& entry : publication.entries) distinct.insert(entry.pattern);
  }
  if (std::ranges::none_of(distinct, &TablePattern::has_wildcard)) selection.literal_count = distinct.size();
  return selection;
}

TablePlan TableFilter::plan(const Table& table) const {
  Entries entries = deciding_entries(state_->typed, table);
  const char* const option = entries.empty() ? "--publication" : "--table";
  std::ranges::copy(deciding_entries(state_->publications, table), std::back_inserter(entries));
  try {
    return plan_for(entries, table);
  } catch (UsageError& error) {
    error.locate(fmt::format("{} for {}", option, table.qualified_name()));
    throw;
  }
}

std::vector<UnmatchedEntry> TableFilter::unmatched() const {
  const std::scoped_lock lock(state_->mutex);
  std::vector<UnmatchedEntry> unmatched;
  for (const TypedEntry& each : state_->typed) {
    if (!each.matched) unmatched.push_back({each.entry.pattern.text(), each.suggestion()});
  }
  return unmatched;
}

}  // namespace walsift
