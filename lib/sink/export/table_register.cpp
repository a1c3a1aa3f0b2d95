#include "sink/export/table_register.h"

#include "rows/tables/succession.h"
#include "sink/export/designed_layout.h"
#include "sink/export/entry_changes.h"
#include "sink/export/output_names.h"

namespace walsift {

TableRegister::TableRegister(const Manifest& manifest, BatchWriter& writer, StandIns& stand_ins,
                             const Designs* designs)
    : manifest_(manifest),
      writer_(writer),
      stand_ins_(stand_ins),
      tables_(manifest.tables),
      legacies_(saved_legacies(manifest)),
      designs_(designs) {
  stand_ins.begin_pass(manifest);
  for (const auto& [oid, table] : tables_) {
    names_[table.name] = oid;
    for (const std::string& name : table.kept_as) names_[name] = Oid{};
    folders_.insert(table.folder);
    if (table.addresses_moved) moved_.insert(oid);
    as_string_[oid] = table.as_string;
    ties_[oid] = table.ties;
    for (const Oid partition : table.ties.partitions) partitions_.emplace(partition, oid);
    latest_load_ = std::max(latest_load_, table.loaded_at);
  }
  for (const auto& [oid, table] : tables_) {
    if (awaits_name(table)) waiting_.insert(oid);
  }
}

bool TableRegister::is_live(Oid table) const {
  const auto found = tables_.find(table);
  return found != tables_.end() && !found->second.name.empty();
}

ExportedTable& TableRegister::edit(const Table& root) {
  const DesignTies& ties = tie(root);  // while it may still be new
  ExportedTable& table = tables_[root.oid];
  table.oid = root.oid;
  table.schema = root.schema;
  table.source_name = root.name;
  if (table.folder.empty()) {
    const std::string wanted = wanted_name(designs_, ties, root.schema, root.name);
    table.folder = free_name(wanted.substr(wanted.find('/') + 1),
                             [this](const std::string& name) { return folders_.contains(name); });
    folders_.insert(table.folder);
  }
  changed_.insert(root.oid);
  return table;
}

void TableRegister::create(const Table& root, CreateStep step, Lsn lsn) {
  if (designs_ != nullptr && is_live(root.oid) && tables_.at(root.oid).layout)
    check_design_change(*designs_, tie(root), root, tables_.at(root.oid).layout.value(), step.layout);
  withdraw_clear_rows(root, lsn);
  if (is_live(root.oid)) {
    follow_name(root, lsn);
  } else {
    set_name(edit(root), lsn);
  }
  ExportedTable& table = tables_.at(root.oid);
  table.is_dated = table.only_inserts = writer_.audience() == Audience::kClickHouse;
  changed_.insert(root.oid);
  set_layout(root.oid, step.layout);
  add_step(root.oid, std::move(step), lsn);
}

void TableRegister::retire(Oid table, bool keep_rows, Lsn lsn) {
  ExportedTable& record = tables_.at(table);
  if (keep_rows) record.kept_as.push_back(take_name(dropped_name(record.name, lsn), Oid{}));
  add_step(table, DropStep{keep_rows ? record.kept_as.back() : ""}, lsn);
  give_up_name(record);
  destinations_[table] = nullptr;
  changed_.insert(table);
}

void TableRegister::add_step(Oid table, Entry::Action action, Lsn lsn) {
  const ExportedTable& record = tables_.at(table);
  if (const auto* const alter = std::get_if<AlterStep>(&action)) stand_ins_.note_fills(table, *alter);
  writer_.add_step({0, lsn, table, record.name, record.folder, std::move(action)});
}

void TableRegister::set_layout(Oid table, Layout layout) {
  ExportedTable& record = tables_.at(table);
  if ((record.layout || layout.design.checksum != 0 || ties_[table].is_named) &&
      std::exchange(record.layout, layout) != layout)
    changed_.insert(table);
  std::vector<Field> fields = layout.all_fields();
  destinations_[table] = std::make_shared<const Destination>(Destination{
      table, record.name, record.folder, std::move(layout), std::move(fields), writer_.audience()});
}

void TableRegister::set_loaded_at(const Table& root, Lsn lsn) { set_loaded_at(edit(root).oid, lsn); }

void TableRegister::set_loaded_at(Oid table, Lsn lsn) {
  tables_.at(table).loaded_at = lsn;
  tables_.at(table).loaded_timeline = 0;
  tables_.at(table).first_marker.reset();
  tables_.at(table).set_aside.reset();
  moved_.erase(table);
  changed_.insert(table);
}

void TableRegister::note_loaded_ahead(Reach reach) {
  for (auto& [oid, table] : tables_) {
    if (table.loaded_at != reach.next) continue;
    table.loaded_timeline = reach.timeline;
    changed_.insert(oid);
  }
}

const SetAside* TableRegister::aside(Oid table) const {
  const auto found = tables_.find(table);
  if (found == tables_.end()) return nullptr;
  const std::optional<SetAside>& aside = found->second.set_aside;
  return aside ? &*aside : nullptr;
}

// Its rows stand where they stood when it was first set aside.
void TableRegister::set_aside(Oid table, std::optional<SetAside> aside) {
  std::optional<SetAside>& held = tables_.at(table).set_aside;
  if (held && aside) aside->since = held->since;
  if (std::exchange(held, aside) != aside) changed_.insert(table);
}

void TableRegister::note_reload(Oid table, Lsn backup_end) {
  tables_.at(table).reloaded_from = backup_end;
  changed_.insert(table);
}

void TableRegister::note_key(Oid table, std::vector<std::int16_t> key) {
  const auto known = tables_.find(table);
  if (known != tables_.end() && std::exchange(known->second.key, key) != key) changed_.insert(table);
  keys_[table] = std::move(key);
}

void TableRegister::note_rows(const BatchWriter::Staged& staged) {
  for (const Oid table : staged.with_later_versions) note_later_versions(table);
  for (const auto& [table, marker] : staged.first_markers) {
    if (tables_.at(table).first_marker) continue;
    tables_.at(table).first_marker = marker;
    changed_.insert(table);
  }
}

void TableRegister::note_later_versions(Oid table) {
  if (std::exchange(tables_.at(table).only_inserts, false)) changed_.insert(table);
}

void TableRegister::note_copy(Oid from, Oid to) {
  if (addresses_moved(from)) note_moved_addresses(to);
  note_later_versions(to);
  if (manifest_.has_undated_rows(tables_.at(from)) && std::exchange(tables_.at(to).is_dated, false))
    changed_.insert(to);
}

std::set<Oid> TableRegister::loading() const {
  std::set<Oid> found;
  for (const auto& [oid, table] : tables_) {
    if (table.loading) found.insert(oid);
  }
  return found;
}

void TableRegister::set_loading(const std::set<Oid>& tables) {
  for (auto& [oid, table] : tables_) {
    if (std::exchange(table.loading, tables.contains(oid)) != tables.contains(oid)) changed_.insert(oid);
  }
}

LaterForms TableRegister::forms(Oid table) const {
  return tables_.contains(table) ? tables_.at(table).forms : LaterForms{};
}

void TableRegister::note_form(const Table& root, bool LaterForms::* form) {
  if (forms(root.oid).*form) return;
  (tables_.contains(root.oid) ? tables_.at(root.oid) : edit(root)).forms.*form = true;
  changed_.insert(root.oid);
}

void TableRegister::note_moved_addresses(Oid table, bool moved) {
  if (moved ? moved_.insert(table).second : moved_.erase(table) != 0) changed_.insert(table);
}

void TableRegister::note_as_string(Oid table, std::vector<Binding::ColumnName> columns) {
  if (as_string_[table] == columns) return;
  as_string_[table] = std::move(columns);
  changed_.insert(table);
}

// What a partition has from its table, the next run finds there again.
void TableRegister::note_bindings(const Table& table) {
  note_partition(table);
  Bindings& noted = bindings_[table.oid] = table.bindings;
  if (table.parent && table.parent->is_bound())
    std::erase_if(noted, [](const Binding& each) { return each.level > 0; });
  if (table.is_bound() && !table.root().is_bound()) bindings_[table.root().oid] = table.root().bindings;
}

void TableRegister::note_legacies(const Table& table) { leave_legacies(table, legacies_); }

std::vector<BoundTable> TableRegister::take_bindings() {
  bindings_[kLegacies] = legacies_;
  std::vector<BoundTable> changes;
  for (auto& [oid, bindings] : std::exchange(bindings_, {})) {
    const auto saved = manifest_.bindings.find(oid);
    if (saved == manifest_.bindings.end() ? !bindings.empty() : saved->second != bindings)
      changes.push_back({oid, std::move(bindings)});
  }
  return changes;
}

void TableRegister::settle_stand_ins(const StandIns::Columns& converted) {
  stand_ins_.settle(converted);
  for (const auto& [oid, numbers] : stand_ins_.all()) {
    const auto table = tables_.find(oid);
    if (table == tables_.end() || std::ranges::equal(table->second.stand_ins, numbers)) continue;
    table->second.stand_ins.assign(numbers.begin(), numbers.end());
    changed_.insert(oid);
  }
}

std::vector<ExportedTable> TableRegister::take_changes() {
  std::vector<ExportedTable> changes;
  for (const Oid oid : std::exchange(changed_, {})) {
    if (!tables_.contains(oid)) continue;
    changes.push_back(tables_.at(oid));
    changes.back().addresses_moved = moved_.contains(oid);
    changes.back().as_string = as_string_[oid];
    if (keys_.contains(oid)) changes.back().key = keys_.at(oid);
    changes.back().ties = ties_[oid];
    warn_of_taken_name(changes.back());
  }
  return changes;
}

}  // namespace walsift
