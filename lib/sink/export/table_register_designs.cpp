// The part of TableRegister that keeps designs with their tables.

#include <algorithm>

#include "sink/export/output_names.h"
#include "sink/export/table_register.h"

namespace walsift {

const DesignTies& TableRegister::tie(const Table& root) {
  DesignTies& held = ties_[root.oid];
  if (designs_ == nullptr) return held;
  DesignTies now = held;
  const auto inherit_from = [&](Oid parent) {
    const auto found = tables_.find(parent);
    const bool has_layout = found != tables_.end() && found->second.layout;
    inherit_designs(ties_[parent], has_layout ? found->second.layout.value() : Layout{}, root, now);
  };
  for (const auto& parent : root.inherits) inherit_from(parent->oid);
  for (auto each = partitions_.lower_bound({root.oid, Oid{}});
       each != partitions_.end() && each->first == root.oid; ++each)
    inherit_from(each->second);
  now = tie_designs(*designs_, root, std::move(now));
  if (std::exchange(held, now) != now) changed_.insert(root.oid);
  return held;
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
  std::string wanted = wanted_name(designs_, ties, table.schema, table.source_name);
  ties.is_named = wanted != wanted_name(table.schema, table.source_name);
  return wanted;
}

}  // namespace walsift
