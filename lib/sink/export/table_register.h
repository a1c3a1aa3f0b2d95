// The tables that an export has.
#pragma once

#include <set>
#include <unordered_map>

#include "sink/export/batch_writer.h"
#include "sink/export/manifest.h"
#include "sink/export/stand_ins.h"

namespace walsift {

// An export's tables by the oid of their root, with their names and folders. It writes the steps that change
// those.
class TableRegister {
 public:
  TableRegister(const Manifest& manifest, BatchWriter& writer, StandIns& stand_ins,
                const Designs* designs = nullptr);

  const std::map<Oid, ExportedTable>& all() const { return tables_; }
  bool is_live(Oid table) const;
  // Null for a table that is not live, or that has not been given its layout in this run.
  const std::shared_ptr<const Destination>& destination(Oid table) { return destinations_[table]; }

  // Each takes the LSN of the commit. `create` also serves to replace a live table.
  void create(const Table& root, CreateStep step, Lsn lsn);
  void follow_name(const Table& root, Lsn lsn);
  // Gives it its own name, if that was taken and is free now.
  void claim_name(const Table& root, Lsn lsn);
  // Ends a transaction: the tables that wait for names get those that are free. False if none does.
  bool pass_names_on(Lsn lsn);
  void retire(Oid table, bool keep_rows, Lsn lsn);
  void add_step(Oid table, Entry::Action action, Lsn lsn);
  void set_layout(Oid table, Layout layout);

  void set_loaded_at(const Table& root, Lsn lsn);
  void set_loaded_at(Oid table, Lsn lsn);
  // For the tables that were loaded as of `reach`, which lies after the export's position.
  void note_loaded_ahead(Reach reach);
  bool is_loaded_past(Oid table, Lsn commit) const {
    return commit < latest_load_ && tables_.contains(table) && commit < tables_.at(table).loaded_at;
  }

  // Null unless the table is set aside. `set_loaded_at` ends that too.
  const SetAside* aside(Oid table) const;
  void set_aside(Oid table, std::optional<SetAside> aside);
  // For a table that is not live.
  void note_source_name(const Table& root) { edit(root); }
  void note_reload(Oid table, Lsn backup_end);

  // The table need not be known yet.
  void note_key(Oid table, std::vector<std::int16_t> key);

  StandIns& stand_ins() { return stand_ins_; }

  void note_rows(const BatchWriter::Staged& staged);
  void note_later_versions(Oid table);
  // The one table gets rows of the other, with all that is wrong with them.
  void note_copy(Oid from, Oid to);
  // Whether the layout's TTL would take the table's rows from a backup at once.
  bool would_expire(Oid table, const Layout& layout) const;
  // The table need not be known yet.
  std::vector<std::int16_t> expiring(Oid table) const;
  void add_expiring(Oid table, std::span<const std::int16_t> numbers);

  // The tables whose initial load has begun and is not finished.
  std::set<Oid> loading() const;
  void set_loading(const std::set<Oid>& tables);

  // The table need not be known yet.
  LaterForms forms(Oid table) const;
  void note_form(const Table& root, bool LaterForms::* form);
  void note_moved_addresses(Oid table, bool moved = true);
  bool addresses_moved(Oid table) const { return moved_.contains(table); }

  const std::vector<Binding::ColumnName>& as_string(Oid table) { return as_string_[table]; }
  void note_as_string(Oid table, std::vector<Binding::ColumnName> columns);

  // Brings the table's ties to the designs up to date. It need not be known yet.
  const DesignTies& tie(const Table& root);
  // From now on, a table that joins the export gets the hashes of those that it resembles.
  void end_beginning() { has_begun_ = true; }
  // Those that it had when it last was a table of its own.
  DesignTies former_ties(Oid partition) const {
    return ties_.contains(partition) ? ties_.at(partition) : DesignTies{};
  }
  // Renames a live table if the designs now say so.
  void follow_designed_name(const Table& root, Lsn lsn);
  // Drops a live table whose new name brings hashes for values that it has in the clear, as those must never
  // be found under that name. Its rows are to be loaded anew.
  void withdraw_clear_rows(const Table& root, Lsn lsn);
  // A live table with a design keeps its name while it is loaded again, so that readers of its new name see
  // neither its earlier rows nor half of the new ones.
  void hold_name(const Table& root);
  void release_names(Lsn lsn);
  void forget_partition(Oid table);  // it is dropped

  // Of any table or partition. `keep_bindings` takes back what was noted since the last checkpoint.
  void note_bindings(const Table& table);
  // Of a table that has changed, or is dropped.
  void note_legacies(const Table& table);
  void drop_bindings(Oid table) { bindings_[table] = {}; }
  void keep_bindings(Oid table) { bindings_.erase(table); }
  const BindingsByTable& saved_bindings() const { return manifest_.bindings; }

  // Call it before `take_changes`, with what the new rows have. Throws KeySpoilt.
  void settle_stand_ins(const StandIns::Columns& converted);
  // The records that changed since the last call.
  std::vector<ExportedTable> take_changes();
  std::vector<BoundTable> take_bindings();

 private:
  ExportedTable& edit(const Table& root);
  void tie_by_likeness(const Table& root);
  void claim_name(ExportedTable& table, Lsn lsn);
  std::string name_wanted_by(const ExportedTable& table);
  bool awaits_name(const ExportedTable& table);
  std::string take_name(const std::string& wanted, Oid holder);
  void give_up_name(ExportedTable& table);
  void set_name(ExportedTable& table, Lsn lsn);
  std::string settle_wanted_name(const ExportedTable& table, Lsn lsn);
  void warn_of_taken_name(const ExportedTable& table);
  void note_partition(const Table& table);

  const Manifest& manifest_;
  BatchWriter& writer_;
  StandIns& stand_ins_;
  std::map<Oid, ExportedTable> tables_;
  std::unordered_map<Oid, std::shared_ptr<const Destination>> destinations_;
  std::map<std::string, Oid> names_;  // with their holders
  std::set<std::string> folders_;
  std::set<Oid> changed_, moved_, held_names_, waiting_;
  bool may_pass_names_ = false;
  std::map<Oid, std::vector<Binding::ColumnName>> as_string_;
  std::map<Oid, std::vector<std::int16_t>> keys_;  // noted in this run
  BindingsByTable bindings_;                       // noted since the last checkpoint
  Bindings legacies_;
  const Designs* designs_;
  bool has_begun_ = !tables_.empty();
  std::map<Oid, DesignTies> ties_;
  std::set<std::pair<Oid, Oid>> partitions_;  // each with a root that it has or had
  Lsn latest_load_;
};

}  // namespace walsift
