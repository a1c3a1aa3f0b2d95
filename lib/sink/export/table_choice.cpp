#include "sink/export/table_choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "base/human.h"
#include "base/option_names.h"
#include "rows/filter/predicate.h"
#include "sink/export/later_names.h"
#include "sink/export/manifest.h"
#include "sink/export/output_names.h"

namespace walsift {
namespace {

std::set<std::string> planned_columns(const TableFilter& filter, const Table& table) {
  std::set<std::string> names;
  for (const std::size_t index : filter.plan(table).columns) names.insert(table.columns[index].name);
  return names;
}

// Whether it took the place of a column that was dropped.
bool is_newly_tied(const AlteredRelation& relation, std::int16_t number) {
  return std::ranges::any_of(relation.after->bindings, [&](const Binding& now) {
    const auto then = std::ranges::find(relation.before->bindings, now.entry, &Binding::entry);
    const auto tied = std::ranges::find(now.columns, number, &Binding::ColumnName::number);
    return then != relation.before->bindings.end() && tied != now.columns.end() &&
           number_of(*then, tied->name) != number;
  });
}

// Only a likely slip is refused, as the table or the column may be made later.
void check_as_string(const std::string& name, const DecodeStart& start) {
  const std::size_t dot = name.rfind('.');
  const std::string cause = worded("<as-string> {} names no column", name);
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

struct NameWish {
  const Table* root;
  DesignTies ties;
  std::string held;  // its name in the export, if it has one
};

// One that a migration has left with `name~2` was warned of then, and is no reason to stop.
void check_typed_name(const Designs& designs, const std::string& name, const std::vector<NameWish>& wishes) {
  for (const NameWish& wish : wishes) {
    const TableDesign* const naming = naming_design(designs, wish.ties);
    if (naming == nullptr || wish.held == name || wish.held.starts_with(name + "~")) continue;
    const auto rival = std::ranges::find_if(
        wishes, [&](const NameWish& each) { return each.ties.named_by != wish.ties.named_by; });
    if (rival == wishes.end()) continue;
    throw UsageError(naming->place,
                     fmt::format("{} cannot be called {}, which is the name of {}",
                                 wish.root->qualified_name(), naming->name, rival->root->qualified_name()),
                     "Give one of the two another `name`.");
  }
}

}  // namespace

TableChoice::TableChoice(TableFilter filter, MappingOptions mapping)
    : filter_(std::move(filter)), mapping_(std::move(mapping)), unused_as_string_(mapping_.as_string) {}

TableChoice::ColumnNames TableChoice::as_string(const Table& root, const ColumnNames& held) const {
  ColumnNames columns;
  for (const std::string& name : mapping_.as_string) {
    const auto kept = std::ranges::find(held, name, &Binding::ColumnName::name);
    const auto named = std::ranges::find_if(
        root.columns, [&](const Column& each) { return names_column(name, root, each); });
    if (kept != held.end() &&
        (root.column(kept->number) != nullptr || std::cmp_greater(kept->number, root.slots.size()))) {
      columns.push_back(*kept);
    } else if (named != root.columns.end()) {
      columns.push_back({name, named->number});
    }
  }
  return columns;
}

DesignTies TableChoice::ties(const Table& root, DesignTies held) const {
  return designs() != nullptr ? tie_designs(*designs(), root, std::move(held)) : DesignTies{};
}

Layout TableChoice::layout(const Table& root, const ColumnNames& as_string, const DesignTies& ties) const {
  Layout usual = undesigned_layout(root, as_string);
  if (designs() == nullptr) return usual;
  std::vector<Misfit> misfits;
  Layout designed = designed_layout(*designs(), ties, root, std::move(usual), misfits);
  for (const Misfit& misfit : misfits) warn(misfit);
  if (!ties.borrowed.empty() && designs()->warn) warn_of_borrowed_hashes(root, ties, designed);
  return designed;
}

void TableChoice::warn_of_borrowed_hashes(const Table& root, const DesignTies& ties,
                                          const Layout& layout) const {
  const TableDesign design = merged_design(*designs(), without_borrowed(ties));
  for (const Binding::ColumnName& tie : ties.columns) {
    const Field* const field = layout.find(tie.number);
    const auto column = std::ranges::find(design.columns, tie.name, &ColumnDesign::name);
    if (field == nullptr || field->hash.empty() || (column != design.columns.end() && column->hash)) continue;
    const std::string text = worded(
        "{}.{} is hashed, as its table looks like a successor or copy of {}; to settle that, give the table "
        "columns.{}.hash = true or false in <config>",
        root.qualified_name(), field->name, ties.borrowed.front(), tie.name);
    if (warned_.insert(text).second) designs()->warn(text);
  }
}

void TableChoice::warn(const Misfit& misfit) const {
  if (designs()->warn && warned_.insert(misfit.cause).second)
    designs()->warn(fmt::format("{}: {}, so that part is left out", misfit.place, misfit.cause));
}

// What a migration has made of a design that once suited its table is no reason to stop.
void TableChoice::check_design(const Table& root, const ExportedTable& record,
                               std::vector<Misfit>& misfits) const {
  const DesignTies now = ties(root, record.ties);
  if (now.designs.empty() && !record.layout) return;
  std::vector<Misfit> own;
  const Layout designed =
      designed_layout(*designs(), now, root, undesigned_layout(root, as_string(root, record.as_string)), own);
  if (record.layout) check_design_change(*designs(), now, root, *record.layout, designed);
  if (!record.layout || record.layout->design.checksum != designed.design.checksum)
    std::ranges::move(own, std::back_inserter(misfits));
}

void TableChoice::check_designs(const DecodeStart& start, const std::map<Oid, ExportedTable>& known) const {
  std::vector<std::string> tied;
  for (const auto& [oid, table] : known) {
    if (!table.name.empty()) std::ranges::copy(table.ties.designs, std::back_inserter(tied));
  }
  if (designs() == nullptr) {
    if (tied.empty()) return;
    throw UsageError(worded("the export has a design for {}, and this run has no <config>", tied.front()),
                     "Give that file. To give up the design, take it out of the file.");
  }
  std::vector<Misfit> misfits;
  std::map<std::string, std::vector<NameWish>> wishes;
  std::set<Oid> seen;
  std::vector<DesignedTable> beginning;
  for (const auto& table : start.selected) {
    const Table& root = table->root();
    if (!seen.insert(root.oid).second) continue;
    const auto found = known.find(root.oid);
    const ExportedTable record = found != known.end() ? found->second : ExportedTable{};
    check_design(root, record, misfits);
    const DesignTies now = ties(root, record.ties);
    if (!now.named_by.empty()) tied.push_back(now.named_by);
    wishes[wanted_name(designs(), now, root.schema, root.name)].push_back({&root, now, record.name});
    if (!designs()->for_new_database || !known.empty()) continue;
    std::vector<Misfit> again;
    beginning.push_back(
        {&root, now, designed_layout(*designs(), now, root, undesigned_layout(root, {}), again)});
  }
  check_later_hashes(*designs(), beginning);
  for (const auto& [name, rivals] : wishes) check_typed_name(*designs(), name, rivals);
  std::ranges::move(idle_designs(*designs(), start.tables, tied), std::inserter(misfits, misfits.begin()));
  for (const Misfit& misfit : misfits) {
    if (misfit.may_be_a_slip) throw UsageError(misfit.place, misfit.cause, misfit.remedy);
  }
  for (const Misfit& misfit : misfits) warn(misfit);
}

Layout TableChoice::undesigned_layout(const Table& root, const ColumnNames& as_string) const {
  MappingOptions mapping = mapping_;
  mapping.as_string.clear();
  for (const auto& [option, number] : as_string) {
    std::erase(unused_as_string_, option);
    if (const Column* const column = root.column(number))
      mapping.as_string.push_back(root.qualified_name() + "." + column->name);
  }
  return map_table(root, filter_.plan(root).columns, mapping);
}

bool TableChoice::same_rows(const Table& a, const Table& b) const {
  return filter_.plan(a).filtering_entries == filter_.plan(b).filtering_entries;
}

bool TableChoice::same_columns(const Table& a, const Table& b) const {
  return planned_columns(filter_, a) == planned_columns(filter_, b);
}

std::optional<std::string> TableChoice::rebound_column(const AlteredRelation& relation) const {
  const auto filter = filter_.plan(*relation.after).filter;
  if (!filter) return std::nullopt;
  for (const std::string& name : filter->columns()) {
    const Column& now = relation.after->columns[find_column(*relation.after, name)];
    const Column* const then = relation.before->column(now.number);
    if (then == nullptr || !prints_alike(*then->type, *now.type) || is_newly_tied(relation, now.number))
      return name;
  }
  return std::nullopt;
}

void TableChoice::check_partition(const Table& table) const {
  if (!table.parent || same_columns(table, table.root())) return;
  throw UsageError(fmt::format("{} has a column list of its own, but is exported as a part of {}",
                               table.qualified_name(), table.root().qualified_name()),
                   "Give the list for the partitioned table.");
}

void TableChoice::check(const DecodeStart& start, bool is_new_export) const {
  for (const auto& table : start.selected) check_partition(*table);
  if (!is_new_export) return;
  for (const std::string& name : mapping_.as_string) check_as_string(name, start);
}

}  // namespace walsift
