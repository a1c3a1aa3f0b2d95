// The sources of a run's large values.
#pragma once

#include "rows/planner.h"
#include "rows/source/sources.h"
#include "rows/transaction_decoder.h"
#include "rows/values/row_values.h"

namespace walsift {

// A run's large values: where those come from that its WAL does not show, and when they are saved.
class ValueSupply {
 public:
  // Where the run stands.
  struct Place {
    TransactionDecoder& decoder;
    WalMap& map;
    Planner& planner;
    NeedSlot& needs;
    Lsn next;  // every commit before this is done
  };

  ValueSupply(const DecodeOptions& options, std::size_t memory, Sources& sources,
              std::function<Place()> place);

  LargeValues& store() { return store_; }
  RowValues& rows() { return rows_; }

  // For a first run with no initial load, as a later one must do without the backup, and without the WAL
  // since.
  void take_from_backup();
  // Whether `keep_for_backup_rows` must be called, once the scan has got to the start.
  bool awaits_backup_rows() const { return awaits_backup_rows_; }
  void keep_for_backup_rows();

  // Before and after the sink saves a position.
  void sync(Lsn restart, Lsn scanned, Lsn latest_load);
  void release();
  // After a run that has got to its end.
  void finish();

 private:
  bool seek(LocalFile file);
  bool seek_once(LocalFile file);
  bool wal_reaches_back_to_backup(const Place& at);
  bool is_reload() const { return options_.values && options_.values->of_reload; }

  const DecodeOptions& options_;
  Sources& sources_;
  std::function<Place()> place_;
  LargeValues store_;
  RowValues rows_;
  bool awaits_backup_rows_ = false;
  std::optional<std::uint64_t> tidied_version_;  // the decoder's
};

}  // namespace walsift
