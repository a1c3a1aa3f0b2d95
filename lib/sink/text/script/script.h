// The sink that writes a repair script.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "sink/text/change_choice.h"
#include "sink/text/script/table.h"

namespace walsift {

// Gathers the chosen changes, and then writes the psql script that redoes or undoes them. It throws at a
// change that no script can express exactly, and has then written nothing.
class ScriptSink : public ChangeSink {
 public:
  ScriptSink(ChangeChoice choice, ScriptOptions options);

  void begin(const DecodeStart& start) override { source_ = start.identity; }
  void consume(std::shared_ptr<const ChangeBatch> batch) override;
  bool misses_unknowns(const ChangeBatch& batch, const Change& change) override;

  // The transactions that have a chosen change, in order.
  const std::vector<Commit>& commits() const { return commits_; }
  // Notes their changes in a table, unless that is selected, and so counted here.
  void leave_out(Oid table, const std::string& name, const ChangeCounts& counts);

  // Whether a table has a column that may name large objects, which no script changes.
  bool may_name_large_objects() const;

  const ScriptOptions& options() const { return options_; }
  bool selects_tables() const { return !choice_.filter.has_every_table(); }
  bool empties_a_table() const;
  // These two set the `Horizon`. Its xid is the oldest that is noted.
  void note_transaction(Xid xid);
  void set_horizon(Timeline timeline, Lsn lsn);

  // The tables whose changes after the range can reveal conflicts, which `watch` then finds.
  std::set<Oid> tables_to_watch() const;
  void watch(const ChangeBatch& batch, const Change& change);

  // Also makes `summary` count what was chosen.
  void write(File& out, DecodeSummary& summary);

 private:
  struct Target {
    explicit Target(SpillFile& spill) : folded(spill) {}

    FoldedTable folded;
    const Table* version = nullptr;  // within the current batch
    std::vector<std::size_t> all_columns;
    std::uint64_t generation = 0;  // rises when it is emptied
    std::size_t first_row = 0;     // the number in the script
  };
  struct RowName {
    Target* target = nullptr;
    std::uint64_t generation = 0;
    std::size_t index = 0;
  };

  void take(const ChangeBatch& batch, const Change& change);
  void begin_transaction(const Commit& commit);
  void end_transaction();
  void take_chosen(const Change& change, const FilteredRow& row);
  void take_ddl(const Change& change);
  void take_truncate(const Change& change);
  void take_row(const Change& change, const FilteredRow& row);
  void tie_moved_row(const Change& change, RowName row);
  Target& target_of(const Table& table);
  std::string head(const std::vector<std::pair<Target*, ScriptTable>>& tables) const;
  void write_ties(File& out) const;
  void write_replaced_rows(File& out) const;
  bool watches() const { return options_.undo && options_.on_conflict != OnConflict::kOverwrite; }

  ChangeChoice choice_;
  ScriptOptions options_;
  FilteredReader filtered_;
  RowReader unfiltered_;
  SourceIdentity source_;

  SpillFile spill_;
  std::map<Oid, Target> targets_;
  std::vector<Target*> in_batch_;
  // A row that moves between partitions is a delete and the insert that follows it. They stand or fall
  // together.
  std::unordered_map<Oid, RowName> last_deleted_;  // by the partitioned table
  std::vector<std::pair<RowName, RowName>> ties_;

  std::optional<Lsn> transaction_;
  Horizon horizon_;
  std::vector<Commit> commits_;
  std::set<Oid> selected_;
  CountsByTable left_out_, passed_over_;  // the second is of the current transaction
  std::vector<std::string> schema_changes_;
  std::optional<Error> refusal_;  // it waits for the transaction's end, as a rewrite may follow and say more
  DecodeSummary chosen_;
};

}  // namespace walsift
