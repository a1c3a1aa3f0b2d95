#include "export/table_register.h"

#include "export/names.h"

namespace walsift {

TableRegister::TableRegister(const Manifest& manifest, BatchWriter& writer)
    : writer_(writer), tables_(manifest.tables) {
  for (const auto& [oid, table] : tables_) {
    names_.insert(table.name);
    folders_.insert(table.folder);
    if (table.addresses_moved) moved_.insert(oid);
    latest_load_ = std::max(latest_load_, table.loaded_at);
  }
}

bool TableRegister::is_live(Oid table) const {
  const auto found = tables_.find(table);
  return found != tables_.end() && !found->second.name.empty();
}

ExportedTable& TableRegister::edit(const Table& root) {
  ExportedTable& table = tables_[root.oid];
  table.oid = root.oid;
  table.schema = root.schema;
  table.source_name = root.name;
  if (table.folder.empty()) {
    table.folder = free_name(wanted_name(root.schema, root.name),
                             [this](const std::string& name) { return folders_.contains(name); });
    folders_.insert(table.folder);
  }
  changed_.insert(root.oid);
  return table;
}

std::string TableRegister::take_name(const std::string& wanted) {
  return *names_.insert(free_name(wanted, [this](const std::string& name) { return names_.contains(name); }))
              .first;
}

void TableRegister::set_name(ExportedTable& table, const std::string& wanted) {
  names_.erase(table.name);
  table.name = take_name(wanted);
}

void TableRegister::create(const Table& root, CreateStep step, Lsn lsn) {
  if (is_live(root.oid)) {
    follow_name(root, lsn);
  } else {
    set_name(edit(root), wanted_name(root.schema, root.name));
  }
  set_layout(root.oid, step.layout);
  add_step(root.oid, std::move(step), lsn);
}

void TableRegister::follow_name(const Table& root, Lsn lsn) {
  const ExportedTable before = tables_.at(root.oid);
  if (before.schema == root.schema && before.source_name == root.name) return;
  ExportedTable& table = edit(root);
  set_name(table, wanted_name(root.schema, root.name));
  if (table.name == before.name) return;
  writer_.add_step({0, lsn, root.oid, before.name, table.folder, RenameStep{table.name}});
  if (destination(root.oid)) set_layout(root.oid, destination(root.oid)->layout);
}

void TableRegister::retire(Oid table, bool keep_rows, Lsn lsn) {
  std::string& name = tables_.at(table).name;
  add_step(table, DropStep{keep_rows ? take_name(dropped_name(name, lsn)) : ""}, lsn);
  names_.erase(std::exchange(name, {}));
  destinations_[table] = nullptr;
  changed_.insert(table);
}

void TableRegister::add_step(Oid table, Entry::Action action, Lsn lsn) {
  const ExportedTable& record = tables_.at(table);
  writer_.add_step({0, lsn, table, record.name, record.folder, std::move(action)});
}

void TableRegister::set_layout(Oid table, Layout layout) {
  const ExportedTable& record = tables_.at(table);
  std::vector<Field> fields = layout.all_fields();
  destinations_[table] = std::make_shared<const Destination>(Destination{
      table, record.name, record.folder, std::move(layout), std::move(fields), writer_.dialect()});
}

void TableRegister::set_loaded_at(const Table& root, Lsn lsn) { set_loaded_at(edit(root).oid, lsn); }

void TableRegister::set_loaded_at(Oid table, Lsn lsn) {
  tables_.at(table).loaded_at = lsn;
  moved_.erase(table);
  changed_.insert(table);
}

void TableRegister::note_moved_addresses(Oid table) {
  if (moved_.insert(table).second) changed_.insert(table);
}

std::vector<ExportedTable> TableRegister::take_changes() {
  std::vector<ExportedTable> changes;
  for (const Oid oid : std::exchange(changed_, {})) {
    if (!tables_.contains(oid)) continue;
    changes.push_back(tables_.at(oid));
    changes.back().addresses_moved = moved_.contains(oid);
  }
  return changes;
}

}  // namespace walsift
