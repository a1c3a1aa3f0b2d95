// Puts changes into batches, with the TOAST values that they point to, and hands these to the sink.
#pragma once

#include <functional>

#include "base/object_pool.h"
#include "redo/change_log.h"
#include "rows/coverage.h"
#include "rows/decode.h"
#include "rows/need.h"
#include "rows/values/row_values.h"

namespace walsift {

// Of an insert, update or delete.
inline Op op_of(PendingChange::Kind kind) {
  if (kind == PendingChange::Kind::kInsert) return Op::kInsert;
  return kind == PendingChange::Kind::kUpdate ? Op::kUpdate : Op::kDelete;
}

class Emitter {
 public:
  Emitter(const DecodeOptions& options, RowValues& values, NeedSlot& needs, Coverage& coverage,
          ChangeSink& sink, DecodeSummary& summary);

  // Once a need is raised, no change is taken, and `end` leaves the transaction open.
  bool halted() const { return needs_.is_raised(); }

  // A transaction that is open, as `retract` could not take it back, may be begun again. The changes that it
  // had are then passed over, and must be the same ones.
  void begin(const Commit& commit);
  void end();
  // After `end`; see DecodeOptions::tells_empty_commits.
  void tell_if_empty();
  // Takes back the changes of the transaction that was begun, if none has left yet. Returns whether the sink
  // and the current batch hold whole transactions only.
  bool retract();

  void row(Op op, const std::shared_ptr<const Table>& table, LocalFile toast_file,
           const PendingChange& pending);
  // The same for the inserts, updates and deletes at the start of `pending` that are of one file and need
  // nothing but their place in the batch. Returns how many it has taken, which may be none.
  std::size_t plain_rows(const std::shared_ptr<const Table>& table, std::span<const PendingChange> pending);
  // A live row has moved to another file, unchanged.
  void moved_row(const std::shared_ptr<const Table>& table, LocalFile toast_file, Bytes tuple);
  void swapped_files(const Schema& schema, Oid table);
  void truncate(const std::shared_ptr<const Table>& table, Lsn lsn);
  void ddl(Notice notice, Lsn lsn);
  void gap(const std::shared_ptr<const Table>& table, Lsn lsn, const std::string& reason,
           const std::string& remedy);

  bool is_loaded_past(const Table& table, Lsn commit) const;
  // The last LSN in DecodeOptions::loaded_at.
  Lsn latest_load() const { return latest_load_; }

  void send();
  // Whether the sink asked for a save since the last call.
  bool take_save_request() { return std::exchange(save_requested_, false); }

 private:
  struct Counts {
    std::uint64_t rows = 0, rows_with_unknowns = 0, gaps = 0;
  };

  // Tells the first changes of a transaction from others, however they were cut into runs.
  struct Trace {
    std::uint64_t count = 0, digest = 0;

    void add(Op op, const Table* table, std::uint64_t hash_sum, std::uint64_t changes = 1);
    bool operator==(const Trace&) const = default;
  };

  bool passes_over(Op op, const Table* table, Lsn lsn, std::uint16_t index = 0);
  void own(const std::shared_ptr<const Table>& table);
  void attach_values(Change& change, const std::shared_ptr<const Table>& table, LocalFile toast_file);
  Change& add_row(Op op, const Table* table, const PendingChange& pending);
  std::size_t add_sequels(std::span<const PendingChange> pending);
  void finish_change(const std::shared_ptr<const Table>& table);
  bool is_full(std::size_t more_changes = 0, std::size_t more_bytes = 0) const;
  void add_notice(Op op, Notice notice, const std::shared_ptr<const Table>& table, Lsn lsn);
  void start_batch();

  const DecodeOptions& options_;
  RowValues& values_;
  NeedSlot& needs_;
  Coverage& coverage_;
  ChangeSink& sink_;
  DecodeSummary& summary_;
  const bool takes_sequels_;

  ObjectPool<ChangeBatch> spare_batches_;
  std::shared_ptr<ChangeBatch> batch_;
  const Table* last_owned_ = nullptr;
  std::vector<const Table*> owned_tables_;
  std::uint64_t batch_number_ = 0;
  std::size_t borrowed_bytes_ = 0;  // of the batch's tuples that lie outside it
  Lsn latest_load_;
  bool save_requested_ = false;
  bool sink_failed_ = false;

  Commit commit_;
  bool open_ = false;
  Trace added_;                // of this transaction, in any attempt
  Trace passed_;               // in this attempt
  std::uint64_t to_pass_ = 0;  // of `added_`
  Counts counts_;
};

}  // namespace walsift
