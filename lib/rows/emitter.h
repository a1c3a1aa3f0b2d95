#pragma once

#include <functional>
#include <mutex>

#include "redo/change_log.h"
#include "rows/decode.h"
#include "rows/values/row_values.h"

namespace walsift {

// Gets a second chance at what the WAL read so far does not show. It may throw to have more of it read.
class MissingDataHandler {
 public:
  virtual ~MissingDataHandler() = default;

  virtual void lacks_tuple() = 0;
  // A table has got values that were written while it was another's.
  virtual void swapped_toast_file() = 0;
};

// Puts changes into batches, with the TOAST values that they point to, and hands these to the sink.
class Emitter {
 public:
  Emitter(const DecodeOptions& options, RowValues& values, MissingDataHandler& missing_data, ChangeSink& sink,
          DecodeSummary& summary);

  // A transaction that was begun and not ended may be begun again: as many changes as it had are then passed
  // over.
  void begin(const Commit& commit);
  void end();
  // Takes back the changes of the transaction that was begun, if none has left yet. Returns whether the sink
  // and the current batch hold whole transactions only.
  bool retract();

  void row(Op op, const std::shared_ptr<const Table>& table, LocalFile toast_file,
           const PendingChange& pending);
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
  struct SpareBatches {
    std::mutex mutex;
    std::vector<std::unique_ptr<ChangeBatch>> batches;
  };

  bool passes_over();
  void finish_change(const std::shared_ptr<const Table>& table);
  void add_notice(Op op, Notice notice, const std::shared_ptr<const Table>& table, Lsn lsn);
  void start_batch();

  const DecodeOptions& options_;
  RowValues& values_;
  MissingDataHandler& missing_data_;
  ChangeSink& sink_;
  DecodeSummary& summary_;

  std::shared_ptr<SpareBatches> spare_ = std::make_shared<SpareBatches>();
  std::shared_ptr<ChangeBatch> batch_;
  const Table* last_owned_ = nullptr;
  std::vector<const Table*> owned_tables_;
  Lsn latest_load_;
  bool save_requested_ = false;
  bool sink_failed_ = false;

  Commit commit_;
  bool open_ = false;
  std::uint64_t added_ = 0;    // of this transaction, in any attempt
  std::uint64_t to_pass_ = 0;  // in this attempt
  Counts counts_;
};

}  // namespace walsift
