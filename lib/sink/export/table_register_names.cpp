// The part of TableRegister that gives tables their names.
//
// A table that was loaded as of another commit than the others has the name of that time, so two may want the
// same one for a while. The second is then called `name~2` and waits. But where two source names come to one,
// such as a.b and public.a_b, the suffix stays, or readers would find the one table in the other's place.

#include <algorithm>
#include <utility>

#include "sink/export/output_names.h"
#include "sink/export/table_register.h"

namespace walsift {

std::string TableRegister::name_wanted_by(const ExportedTable& table) {
  return wanted_name(designs_, ties_[table.oid], table.schema, table.source_name);
}

std::string TableRegister::take_name(const std::string& wanted, Oid holder) {
  std::string name = free_name(wanted, [this](const std::string& each) { return names_.contains(each); });
  names_[name] = holder;
  return name;
}

void TableRegister::give_up_name(ExportedTable& table) {
  names_.erase(std::exchange(table.name, {}));
  waiting_.erase(table.oid);
  may_pass_names_ = true;
}

void TableRegister::set_name(ExportedTable& table, Lsn lsn) {
  const std::string wanted = settle_wanted_name(table, lsn);
  give_up_name(table);
  table.name = take_name(wanted, table.oid);
  if (awaits_name(table)) waiting_.insert(table.oid);
}

bool TableRegister::awaits_name(const ExportedTable& table) {
  if (table.name.find('~') == std::string::npos) return false;
  const std::string wanted = name_wanted_by(table);
  if (table.name == wanted) return false;
  if (ties_[table.oid].is_named) return designs_ != nullptr;
  const auto held = names_.find(wanted);
  if (held == names_.end() || !tables_.contains(held->second)) return false;
  const ExportedTable& holder = tables_.at(held->second);
  return (holder.schema == table.schema && holder.source_name == table.source_name) ||
         name_wanted_by(holder) != wanted;
}

void TableRegister::follow_name(const Table& root, Lsn lsn) {
  const ExportedTable& table = tables_.at(root.oid);
  if (table.schema != root.schema || table.source_name != root.name) claim_name(root, lsn);
}

void TableRegister::claim_name(const Table& root, Lsn lsn) { claim_name(edit(root), lsn); }

void TableRegister::claim_name(ExportedTable& table, Lsn lsn) {
  if (held_names_.contains(table.oid)) return;
  const std::string before = table.name;
  set_name(table, lsn);
  if (table.name == before) return;
  changed_.insert(table.oid);
  writer_.add_step({0, lsn, table.oid, before, table.folder, RenameStep{table.name}});
  if (destination(table.oid)) set_layout(table.oid, destination(table.oid)->layout);
}

// Of several that wait for one name, the first to be in step with the export gets it.
bool TableRegister::pass_names_on(Lsn lsn) {
  if (!std::exchange(may_pass_names_, false) || waiting_.empty()) return false;
  std::vector<Oid> queue(waiting_.begin(), waiting_.end());
  std::ranges::stable_sort(queue, {}, [this](Oid oid) { return tables_.at(oid).loaded_at; });
  bool has_passed = false;
  for (const Oid oid : queue) {
    ExportedTable& table = tables_.at(oid);
    if (held_names_.contains(oid) || names_.contains(name_wanted_by(table))) continue;
    const std::string before = table.name;
    claim_name(table, lsn);
    has_passed |= table.name != before;
  }
  if (has_passed) pass_names_on(lsn);
  return has_passed;
}

void TableRegister::hold_name(const Table& root) {
  if (is_live(root.oid) && !tie(root).designs.empty()) held_names_.insert(root.oid);
}

void TableRegister::release_names(Lsn lsn) {
  for (const Oid oid : std::exchange(held_names_, {})) {
    if (is_live(oid)) claim_name(tables_.at(oid), lsn);
  }
  pass_names_on(lsn);
}

}  // namespace walsift
