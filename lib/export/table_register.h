#pragma once

#include <set>
#include <unordered_map>

#include "export/batch_writer.h"
#include "export/manifest.h"

namespace walsift {

// An export's tables by the oid of their root, with their names and folders. It writes the steps that change
// those.
class TableRegister {
 public:
  TableRegister(const Manifest& manifest, BatchWriter& writer);

  const std::map<Oid, ExportedTable>& all() const { return tables_; }
  bool is_live(Oid table) const;
  // Null for a table that is not live, or that has not been given its layout in this run.
  const std::shared_ptr<const Destination>& destination(Oid table) { return destinations_[table]; }

  // Each takes the LSN of the commit. `create` also serves to replace a live table.
  void create(const Table& root, CreateStep step, Lsn lsn);
  void follow_name(const Table& root, Lsn lsn);
  void retire(Oid table, bool keep_rows, Lsn lsn);
  void add_step(Oid table, Entry::Action action, Lsn lsn);
  void set_layout(Oid table, Layout layout);

  void set_loaded_at(const Table& root, Lsn lsn);
  void set_loaded_at(Oid table, Lsn lsn);
  bool is_loaded_past(Oid table, Lsn commit) const {
    return commit < latest_load_ && tables_.contains(table) && commit < tables_.at(table).loaded_at;
  }

  // The table need not be known yet.
  void note_moved_addresses(Oid table);
  bool addresses_moved(Oid table) const { return moved_.contains(table); }

  // The records that changed since the last call.
  std::vector<ExportedTable> take_changes();

 private:
  ExportedTable& edit(const Table& root);
  std::string take_name(const std::string& wanted);
  void set_name(ExportedTable& table, const std::string& wanted);

  BatchWriter& writer_;
  std::map<Oid, ExportedTable> tables_;
  std::unordered_map<Oid, std::shared_ptr<const Destination>> destinations_;
  std::set<std::string> names_, folders_;
  std::set<Oid> changed_, moved_;
  Lsn latest_load_;
};

}  // namespace walsift
