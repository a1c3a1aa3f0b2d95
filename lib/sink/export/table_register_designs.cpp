// The part of TableRegister that keeps designs with their tables.

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "rows/tables/likeness.h"
#include "sink/export/output_names.h"
#include "sink/export/table_register.h"

namespace walsift {

const DesignTies& TableRegister::tie(const Table& root) {
  DesignTies& held = ties_[root.oid];
  if (designs_ == nullptr) return held;
  const auto roots = partitions_.lower_bound({root.oid, Oid{}});
  const auto is_of_it = [&](auto each) { return each != partitions_.end() && each->first == root.oid; };
  if (has_begun_ && !tables_.contains(root.oid) && !is_of_it(roots)) tie_by_likeness(root);
  // A partition that leaves goes by its root, whatever it looks like.
  DesignTies now = is_of_it(roots) && !is_live(root.oid) ? without_borrowed(held) : held;
  const auto inherit_from = [&](Oid parent) {
    const auto found = tables_.find(parent);
    const bool has_layout = found != tables_.end() && found->second.layout;
    inherit_designs(ties_[parent], has_layout ? found->second.layout.value() : Layout{}, root, now);
  };
  for (const auto& parent : root.inherits) inherit_from(parent->oid);
  for (auto each = roots; is_of_it(each); ++each) inherit_from(each->second);
  now = tie_designs(*designs_, root, std::move(now));
  if (std::exchange(held, now) != now) changed_.insert(root.oid);
  return held;
}

void TableRegister::tie_by_likeness(const Table& root) {
  DesignTies& ties = ties_[root.oid];
  const auto is_lent = [&](const Field& field) {
    return !field.hash.empty() && root.column_named(field.name) != nullptr;
  };
  for (const auto& [oid, other] : tables_) {
    if (!other.layout || std::ranges::none_of(other.layout->columns, is_lent)) continue;
    std::vector<std::string> names;
    for (const Field& field : other.layout->columns) names.push_back(field.name);
    if (resembles(root, other.source_name, names))
      borrow_hashes(*designs_, ties_[oid], *other.layout, root, ties);
  }
}

void TableRegister::note_partition(const Table& table) {
  const Oid root = table.root().oid;
  if (designs_ == nullptr || !table.parent || !partitions_.emplace(table.oid, root).second) return;
  ties_[root].partitions.push_back(table.oid);
  changed_.insert(root);
}

void TableRegister::forget_partition(Oid table) {
  for (auto each = partitions_.lower_bound({table, Oid{}});
       each != partitions_.end() && each->first == table;) {
    std::erase(ties_[each->second].partitions, table);
    changed_.insert(each->second);
    each = partitions_.erase(each);
  }
}

void TableRegister::follow_designed_name(const Table& root, Lsn lsn) {
  const DesignTies& ties = tie(root);
  const std::string wanted = wanted_name(designs_, ties, root.schema, root.name);
  if (ties.is_named || wanted != wanted_name(root.schema, root.name)) claim_name(root, lsn);
}

bool TableRegister::would_expire(Oid table, const Layout& layout) const {
  return layout.design.ttl.find("_commit_ts") != std::string::npos &&
         manifest_.has_undated_rows(tables_.at(table));
}

std::vector<std::int16_t> TableRegister::expiring(Oid table) const {
  return tables_.contains(table) ? tables_.at(table).expiring : std::vector<std::int16_t>{};
}

void TableRegister::add_expiring(Oid table, std::span<const std::int16_t> numbers) {
  std::ranges::copy(numbers, std::back_inserter(tables_.at(table).expiring));
  changed_.insert(table);
}

void TableRegister::withdraw_clear_rows(const Table& root, Lsn lsn) {
  if (designs_ == nullptr || !is_live(root.oid) || held_names_.contains(root.oid)) return;
  const ExportedTable& table = tables_.at(root.oid);
  if (table.schema == root.schema && table.source_name == root.name) return;
  const DesignTies& ties = tie(root);
  const TableDesign design = merged_design(*designs_, ties);
  const auto is_clear = [&](const Binding::ColumnName& each) {
    const auto column = std::ranges::find(design.columns, each.name, &ColumnDesign::name);
    if (column == design.columns.end() || column->hash != true) return false;
    if (!table.layout) return true;
    const Field* const field = table.layout->find(each.number);
    return field != nullptr && field->hash.empty();
  };
  if (std::ranges::any_of(ties.columns, is_clear)) retire(root.oid, false, lsn);
}

// One that was loaded as of a later commit may only be waiting for its name.
void TableRegister::warn_of_taken_name(const ExportedTable& table) {
  const TableDesign* const naming = designs_ != nullptr ? naming_design(*designs_, table.ties) : nullptr;
  if (naming == nullptr || !designs_->warn || table.name.empty() ||
      table.loaded_at > manifest_.position.next ||
      table.name == wanted_name(designs_, table.ties, table.schema, table.source_name))
    return;
  designs_->warn(fmt::format("{}: {}.{} is exported as {}, since the name {} is taken", naming->place,
                             table.schema, table.source_name, table.name, naming->name));
}

// Of two tables that a design has named, the one that has its source name now keeps the designed one.
std::string TableRegister::settle_wanted_name(const ExportedTable& table, Lsn lsn) {
  DesignTies& ties = ties_[table.oid];
  const auto has_claim = [this](const ExportedTable& each) {
    return has_naming_name(*designs_, ties_[each.oid], each.schema, each.source_name);
  };
  for (auto each = tables_.begin(); designs_ != nullptr && !ties.named_by.empty() && each != tables_.end();
       ++each) {
    ExportedTable& other = each->second;
    if (other.oid == table.oid || ties_[other.oid].named_by != ties.named_by || other.name.empty() ||
        has_claim(other) == has_claim(table))
      continue;
    const Oid yielding = has_claim(table) ? other.oid : table.oid;
    ties_[yielding].named_by.clear();
    changed_.insert(yielding);
    if (yielding == other.oid && ties_[other.oid].is_named) claim_name(other, lsn);
  }
  std::string wanted = name_wanted_by(table);
  ties.is_named = wanted != wanted_name(table.schema, table.source_name);
  return wanted;
}

}  // namespace walsift
