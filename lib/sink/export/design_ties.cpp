#include "sink/export/design_ties.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "rows/tables/likeness.h"
#include "sink/export/output_names.h"

namespace walsift {
namespace {

const TableDesign* find_design(const Designs& designs, const std::string& pattern) {
  const auto found =
      std::ranges::find(designs.tables, pattern, [](const TableDesign& each) { return each.pattern.text(); });
  return found == designs.tables.end() ? nullptr : &*found;
}

bool matches_ancestor(const TablePattern& pattern, const Table& table) {
  return std::ranges::any_of(table.inherits, [&](const auto& parent) {
    return pattern.matches(parent->schema, parent->name) || matches_ancestor(pattern, *parent);
  });
}

bool names_predecessor(const TableDesign& design, const Table& table) {
  return design.hashes() && design.pattern.name.is_literal() && design.pattern.schema.matches(table.schema) &&
         is_successor_name(table.name, design.pattern.name.text());
}

void add_first(DesignTies& ties, const std::string& pattern, bool is_borrowed) {
  if (!is_borrowed) std::erase(ties.borrowed, pattern);
  if (std::ranges::count(ties.designs, pattern) > 0) return;
  ties.designs.insert(ties.designs.begin(), pattern);
  if (is_borrowed) ties.borrowed.push_back(pattern);
}

// `from` has designs and those that are borrowed.
void pass_designs_on(const auto& from, DesignTies& to) {
  for (const std::string& each : std::views::reverse(from.designs))
    add_first(to, each, std::ranges::count(from.borrowed, each) > 0);
}

void add_tie(DesignTies& ties, const Binding::ColumnName& tie) {
  if (std::ranges::count(ties.columns, tie) == 0) ties.columns.push_back(tie);
}

std::set<std::string> names_in_design(const TableDesign& design) {
  std::set<std::string> names;
  for (const ColumnDesign& column : design.columns) names.insert(column.name);
  for (const DesignExpression& item : design.order_by) names.insert(item.names.begin(), item.names.end());
  for (const auto* const read : {&design.partition_by.names, &design.ttl.names})
    names.insert(read->begin(), read->end());
  return names;
}

void overlay_column(const ColumnDesign& over, TableDesign& design) {
  auto column = std::ranges::find(design.columns, over.name, &ColumnDesign::name);
  if (column == design.columns.end()) column = design.columns.insert(column, {over.name});
  if (over.hash) column->hash = over.hash;
  if (!over.type.empty()) column->type = over.type;
  if (!over.codec.empty()) column->codec = over.codec;
}

void overlay_hashes(const TableDesign& over, bool hash, TableDesign& design) {
  for (const ColumnDesign& column : over.columns) {
    if (column.hash == hash) overlay_column({.name = column.name, .hash = hash}, design);
  }
}

void overlay(const TableDesign& over, TableDesign& design) {
  design.pattern = over.pattern;
  design.place = over.place;
  if (!over.database.empty()) design.database = over.database;
  if (over.mode) design.mode = over.mode;
  if (!over.order_by.empty()) design.order_by = over.order_by;
  if (!over.partition_by.text.empty()) design.partition_by = over.partition_by;
  if (!over.ttl.text.empty()) design.ttl = over.ttl;
  if (!over.settings.empty()) design.settings = over.settings;
  for (const ColumnDesign& column : over.columns) overlay_column(column, design);
}

// The template may have had other names when it was copied than before and after, but not other numbers.
void tie_by_later_names(const LaterNames& later, const Table& root, bool by_number, DesignTies& ties) {
  const bool is_copy = by_number && later.oid == root.oid;
  if (!is_copy && (later.schema != root.schema || later.table != root.name)) return;
  if (ties.named_by.empty() && std::ranges::count(ties.designs, later.named_by) == 0)
    ties.named_by = later.named_by;
  pass_designs_on(later, ties);
  for (const LaterNames::Tie& tie : later.ties) {
    const Column* column = root.column_named(tie.now);
    if (column == nullptr && is_copy && tie.is_hashed) column = root.column(tie.number);
    if (column != nullptr) add_tie(ties, {tie.written, column->number});
  }
}

// A former parent passes on its designs, but not its name.
DesignTies tie_earlier_versions(const Designs& designs, const Table& root, DesignTies held) {
  const Designs by_name{.tables = designs.tables};
  for (const auto& version : root.earlier) {
    const std::string named_by = held.named_by;
    held = tie_designs(by_name, *version, std::move(held));
    if (version->oid != root.oid) held.named_by = named_by;
  }
  return held;
}

}  // namespace

const Column* DesignTies::column(const Table& root, const std::string& name) const {
  for (const Binding::ColumnName& tie : columns) {
    if (tie.name == name && root.column(tie.number) != nullptr) return root.column(tie.number);
  }
  return nullptr;
}

DesignTies tie_designs(const Designs& designs, const Table& root, DesignTies held) {
  const bool by_number = designs.for_new_database && held.columns.empty();
  if (held.designs.empty() && !root.earlier.empty())
    held = tie_earlier_versions(designs, root, std::move(held));
  for (const LaterNames& later : designs.later_names) tie_by_later_names(later, root, by_number, held);
  for (auto* const patterns : {&held.designs, &held.borrowed})
    std::erase_if(*patterns, [&](const std::string& each) { return find_design(designs, each) == nullptr; });
  if (find_design(designs, held.named_by) == nullptr) held.named_by.clear();
  for (const TableDesign& design : designs.tables) {
    if (design.pattern.matches(root.schema, root.name) && !design.pattern.has_wildcard()) {
      held.named_by = design.pattern.text();
      std::erase(held.designs, held.named_by);
      std::erase(held.borrowed, held.named_by);
      held.designs.push_back(held.named_by);
    } else if (design.pattern.matches(root.schema, root.name) || matches_ancestor(design.pattern, root)) {
      add_first(held, design.pattern.text(), false);
    } else if (names_predecessor(design, root)) {
      add_first(held, design.pattern.text(), true);
    }
  }
  const TableDesign merged = merged_design(designs, held);
  const std::set<std::string> names = names_in_design(merged);
  std::erase_if(held.columns, [&](const Binding::ColumnName& tie) { return !names.contains(tie.name); });
  for (const std::string& name : names) {
    if (const Column* const column = root.column_named(name)) add_tie(held, {name, column->number});
  }
  held.clear.clear();
  for (const ColumnDesign& each : merged.columns) {
    const Column* const column = each.hash == false ? held.column(root, each.name) : nullptr;
    if (column != nullptr) held.clear.push_back(column->number);
  }
  return held;
}

void inherit_designs(const DesignTies& ties, const Layout& parent, const Table& heir, DesignTies& inherited) {
  pass_designs_on(ties, inherited);
  for (const Binding::ColumnName& tie : ties.columns) {
    const Field* const theirs = parent.find(tie.number);
    if (const Column* const own = theirs != nullptr ? heir.column_named(theirs->name) : nullptr)
      add_tie(inherited, {tie.name, own->number});
  }
}

void borrow_hashes(const Designs& designs, const DesignTies& ties, const Layout& original, const Table& table,
                   DesignTies& borrowing) {
  for (const Binding::ColumnName& tie : ties.columns) {
    const Field* const theirs = original.find(tie.number);
    const Column* const own =
        theirs != nullptr && !theirs->hash.empty() ? table.column_named(theirs->name) : nullptr;
    if (own == nullptr) continue;
    add_tie(borrowing, {tie.name, own->number});
    for (const std::string& pattern : ties.designs) {
      const TableDesign* const design = find_design(designs, pattern);
      if (design != nullptr && design->hashes()) add_first(borrowing, pattern, true);
    }
  }
}

DesignTies without_borrowed(DesignTies ties) {
  for (const std::string& pattern : std::exchange(ties.borrowed, {})) std::erase(ties.designs, pattern);
  return ties;
}

bool has_naming_name(const Designs& designs, const DesignTies& ties, std::string_view schema,
                     std::string_view table) {
  const TableDesign* const naming = find_design(designs, ties.named_by);
  return naming != nullptr && naming->pattern.matches(schema, table);
}

const TableDesign* naming_design(const Designs& designs, const DesignTies& ties) {
  const TableDesign* const naming = find_design(designs, ties.named_by);
  return naming != nullptr && !naming->name.empty() ? naming : nullptr;
}

// A longer pattern is taken for the narrower one.
TableDesign merged_design(const Designs& designs, const DesignTies& ties) {
  std::vector<const TableDesign*> wide, borrowed, named;
  for (const std::string& pattern : ties.designs) {
    const TableDesign* const design = find_design(designs, pattern);
    if (design == nullptr) continue;
    if (std::ranges::count(ties.borrowed, pattern) > 0) {
      borrowed.push_back(design);
    } else {
      (design->pattern.has_wildcard() ? wide : named).push_back(design);
    }
  }
  std::ranges::sort(wide, {}, [](const TableDesign* each) {
    return std::pair(each->pattern.text().size(), each->pattern.text());
  });
  TableDesign merged;
  // Whatever a design of the table's own says counts more.
  for (const bool hash : {false, true}) {
    for (const TableDesign* const design : borrowed) overlay_hashes(*design, hash, merged);
  }
  for (const TableDesign* const design : wide) overlay(*design, merged);
  for (const TableDesign* const design : named) {
    if (design == named.back()) overlay(*design, merged);
    overlay_hashes(*design, true, merged);
  }
  return merged;
}

std::string wanted_name(const Designs* designs, const DesignTies& ties, std::string_view schema,
                        std::string_view table) {
  if (designs == nullptr || ties.designs.empty()) return wanted_name(schema, table);
  const TableDesign* const naming = naming_design(*designs, ties);
  const std::string name = naming != nullptr ? naming->name : wanted_name(schema, table);
  const std::string database = designs->for_parquet ? "" : merged_design(*designs, ties).database;
  return (database.empty() ? "" : database + "/") + name;
}

}  // namespace walsift
