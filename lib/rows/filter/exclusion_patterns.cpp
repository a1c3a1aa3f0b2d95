#include "rows/filter/exclusion_patterns.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/human.h"
#include "base/option_names.h"
#include "pg/types/quoted_name.h"
#include "rows/tables/likeness.h"

namespace walsift {
namespace {

constexpr const char* kExceptPattern = "EXCEPT";

// Forgotten quotes must not let "SSN" through.
bool matches_in_any_case(const Wildcard& pattern, std::string_view name) {
  return pattern.matches(name) || pattern.matches(to_lower(name));
}

bool is_near_miss(const Wildcard& pattern, const std::string& name) {
  if (!pattern.is_literal()) return false;
  return to_lower(name) == to_lower(pattern.text()) || nearest_name(pattern.text(), std::array{name});
}

std::string quoted_table(const Table& table) {
  return quoted_name(table.schema) + "." + quoted_name(table.name);
}

bool is_guess(const Exclusion* hold) { return hold != nullptr && hold->columns.contains(kByLikeness); }

// A partition goes by its parent, whatever it looks like, so no guess lasts in it.
const Exclusion* lasting_hold(const Exclusion* hold, const Table& table) {
  return table.parent && is_guess(hold) ? nullptr : hold;
}

// `hold` is the parent's.
std::optional<Exclusion> guess_passed_on(const Exclusion* hold, const Table& partition) {
  if (hold == nullptr) return std::nullopt;
  Exclusion passed{.pattern = hold->pattern, .columns = {kByLikeness}};
  for (const Column& column : partition.columns) {
    const Column* const same = partition.parent->column_named(column.name);
    if (same != nullptr && hold->columns.contains(same->number)) passed.columns.insert(column.number);
  }
  return passed;
}

}  // namespace

const Exclusion* ExclusionPatterns::Pattern::find_in(const Exclusions& exclusions) const {
  const auto found = std::ranges::find_if(exclusions, [this](const Exclusion& each) {
    return each.pattern == text && each.whole_table == !column;
  });
  return found == exclusions.end() ? nullptr : &*found;
}

std::vector<const Table*> ExclusionPatterns::Pattern::parents_that_pass_it_on(const Table& child) const {
  std::vector<const Table*> parents;
  if (child.parent && find_in(child.parent->exclusions) != nullptr) parents.push_back(child.parent.get());
  for (const auto& parent : child.inherits) {
    if (!only && find_in(parent->exclusions) != nullptr) parents.push_back(parent.get());
  }
  return parents;
}

bool ExclusionPatterns::Pattern::names(const Table& candidate) const {
  if (!column) return table.matches(candidate.schema, candidate.name);
  return matches_in_any_case(table.schema, candidate.schema) &&
         matches_in_any_case(table.name, candidate.name);
}

bool ExclusionPatterns::Pattern::names_predecessor_of(const Table& candidate) const {
  return table.name.is_literal() && matches_in_any_case(table.schema, candidate.schema) &&
         is_successor_name(candidate.name, table.name.text());
}

ExclusionPatterns::ExclusionPatterns(const ExclusionList& list, std::shared_ptr<const EntrySelector> entries)
    : excepted_(list.excepted.begin(), list.excepted.end()), entries_(std::move(entries)) {
  for (const std::string& text : list.tables) {
    const TableEntry entry = parse_table_entry(text, worded("<exclude-table>"));
    if (entry.narrows()) {
      throw UsageError(worded("<exclude-table> '{}' has a column list or a row filter", text),
                       worded("Give it a name or a pattern; <exclude-column> leaves out columns."));
    }
    patterns_.push_back({.text = text, .table = entry.pattern, .only = entry.only});
  }
  for (const std::string& text : list.columns) {
    const ColumnPattern pattern = parse_column_pattern(text, worded("<exclude-column>"));
    patterns_.push_back({.text = text, .table = pattern.table, .column = pattern.column});
  }
}

Exclusions ExclusionPatterns::exclude(const Table& table, const Exclusions& held) {
  const std::scoped_lock lock(mutex_);
  Exclusions exclusions;
  for (Pattern& pattern : patterns_) {
    if (!pattern.column) {
      if (leaves_out(pattern, table, held)) exclusions.push_back({pattern.text, true});
    } else if (std::optional<Exclusion> columns = columns_left_out(pattern, table, held)) {
      if (is_guess(&*columns)) spare_listed_columns(table, *columns);
      exclusions.push_back(std::move(*columns));
    }
  }
  if (is_excepted(table)) exclusions.push_back({kExceptPattern, true});
  return exclusions;
}

// A table that takes a name which the user has selected is wanted, whatever it was called before.
bool ExclusionPatterns::leaves_out(Pattern& pattern, const Table& table, const Exclusions& held) const {
  const bool is_kept = !pattern.table.has_wildcard() && pattern.find_in(held) != nullptr &&
                       entries_->entries_naming(table.schema, table.name).empty();
  if (is_kept || pattern.names(table) || !pattern.parents_that_pass_it_on(table).empty())
    return pattern.matched = true;
  if (!pattern.matched && is_near_miss(pattern.table.name, table.name))
    pattern.near_miss = quoted_table(table);
  return false;
}

std::optional<Exclusion> ExclusionPatterns::columns_left_out(Pattern& pattern, const Table& table,
                                                             const Exclusions& held) {
  const Wildcard& wanted = pattern.column.value();
  const Exclusion* const earlier = lasting_hold(pattern.find_in(held), table);
  if (table.parent && earlier == nullptr && !pattern.names(table)) {
    const Exclusion* const parents_hold = pattern.find_in(table.parent->exclusions);
    if (lasting_hold(parents_hold, table) == nullptr) return guess_passed_on(parents_hold, table);
  }
  const std::vector<const Table*> parents = pattern.parents_that_pass_it_on(table);
  Exclusion exclusion = earlier != nullptr ? *earlier : Exclusion{pattern.text};
  const bool is_meant = !parents.empty() || pattern.names(table);
  if (is_meant) {
    exclusion.columns.erase(kByLikeness);
  } else if (earlier == nullptr && pattern.names_predecessor_of(table)) {
    exclusion.columns.insert(kByLikeness);
  }
  const bool holds_table = earlier != nullptr || is_meant || !exclusion.columns.empty();
  for (const Column& column : table.columns) {
    const auto passes_it_on = [&](const Table* parent) {
      const Column* const same = parent->column_named(column.name);
      return same != nullptr && pattern.find_in(parent->exclusions)->columns.contains(same->number);
    };
    const bool is_named = matches_in_any_case(wanted, column.name);
    if (holds_table && (is_named || std::ranges::any_of(parents, passes_it_on))) {
      exclusion.columns.insert(column.number);
    } else if (!pattern.matched && (is_named || (holds_table && is_near_miss(wanted, column.name)))) {
      pattern.near_miss = quoted_table(table) + "." + quoted_name(column.name);
    }
  }
  pattern.matched = pattern.matched || exclusion.columns.size() > exclusion.columns.count(kByLikeness);
  // No name can take a table away from *.*, so that needs no memory.
  if (exclusion.columns.empty() && (!holds_table || pattern.table.text() == "*.*")) return std::nullopt;
  return exclusion;
}

void ExclusionPatterns::spare_listed_columns(const Table& table, Exclusion& exclusion) const {
  for (const BoundEntry& decider : entries_->deciders(table)) {
    if (decider.binding->published || decider.entry->pattern.has_wildcard() || !decider.binding->is_own())
      continue;
    for (const std::string& name : decider.entry->columns) {
      const std::int16_t number = number_of(*decider.binding, name);
      if (number != kByLikeness) exclusion.columns.erase(number);
    }
  }
}

bool ExclusionPatterns::is_excepted(const Table& table) const {
  return excepted_.contains(table.root().oid) && std::ranges::all_of(table.bindings, [](const Binding& each) {
           return each.lent || (each.published && each.entry == kAllTablesEntry);
         });
}

bool ExclusionPatterns::has(const Exclusion& held) const {
  return std::ranges::any_of(patterns_, [&](const Pattern& each) { return each.find_in({held}) != nullptr; });
}

std::vector<std::string> ExclusionPatterns::remarks(const Table& table) const {
  std::vector<std::string> remarks;
  // pg_repack makes such a copy in each of its runs.
  const bool is_wanted = (table.is_bound() || entries_->literal_count() == 0U) && !table.is_excluded() &&
                         table.schema != "repack";
  for (const Pattern& pattern : patterns_) {
    const Exclusion* const hold = pattern.find_in(table.exclusions);
    if (hold == nullptr) continue;
    const bool is_guessed = is_guess(hold) && is_wanted && !table.parent;
    for (const Column& column : table.columns) {
      if (!is_guessed || !hold->columns.contains(column.number)) continue;
      remarks.push_back(worded(
          "{}.{} is left out, as its table looks like a successor or copy of one that <exclude-column> {} "
          "covers; to have it, name it in the column list of a <table> entry",
          table.qualified_name(), column.name, pattern.text));
    }
    if (pattern.column) continue;
    if (pattern.names(table) || !pattern.parents_that_pass_it_on(table).empty()) continue;
    remarks.push_back(
        worded("{} stays out, as <exclude-table> '{}' follows it from its earlier name or parent",
               table.qualified_name(), pattern.text));
  }
  return remarks;
}

std::vector<UnmatchedEntry> ExclusionPatterns::unmatched() const {
  const std::scoped_lock lock(mutex_);
  std::vector<UnmatchedEntry> unmatched;
  for (const Pattern& pattern : patterns_) {
    if (pattern.matched) continue;
    unmatched.push_back({pattern.column ? worded("<exclude-column> {}", pattern.text)
                                        : worded("<exclude-table> {}", pattern.text),
                         pattern.near_miss ? fmt::format("Did you mean {}?", *pattern.near_miss) : ""});
  }
  return unmatched;
}

}  // namespace walsift
