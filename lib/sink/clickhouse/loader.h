// Loads an export into ClickHouse.
#pragma once

#include "sink/clickhouse/inserter.h"
#include "sink/clickhouse/ledger.h"
#include "sink/clickhouse/steps.h"
#include "sink/clickhouse/tables.h"
#include "sink/export/manifest_reader.h"

namespace walsift {

struct LoadStatus {
  std::uint64_t rows = 0, batches = 0, bytes = 0, steps = 0;  // of this run
  std::uint64_t waiting = 0, waiting_bytes = 0;               // entries that are listed but not loaded
  std::chrono::steady_clock::time_point waiting_since;        // if there are any
  Lsn lsn;                                                    // of the last entry loaded
};

struct LoadOptions {
  std::string folder;
  ConnectionOptions connection;
  Target target;
  bool prune = false;  // delete the batches that are loaded
  std::function<void(const LoadStatus&)> on_progress;
  Warn on_warning;
};

// Applies an export's entries to ClickHouse, each in effect once.
//
// Rows are versioned, so a batch can be sent again as long as no later step has run. A statement can be run
// again as long as nothing at all has come after it. So the ledger is written on both sides of a statement,
// and only now and then among batches.
//
// All that is sent between two writes of the ledger reaches the server process that has the first, or else is
// refused; the loader then reads the ledger again, and goes on from there. Any call may throw Stopped.
class Loader {
 public:
  // Connects. The folder need not exist before the first `load`.
  explicit Loader(LoadOptions options);

  // Makes the database and its ledger. Call it first.
  void prepare();

  // Loads all that the manifest lists by now. False if there was nothing. If it is the `last` time, the
  // ledger is brought up to date.
  bool load(bool last);
  // For a caller that loads again and again: how long to wait, so that the server's merges keep up.
  std::chrono::milliseconds pause() const { return pause_; }

 private:
  using Clock = std::chrono::steady_clock;

  const Manifest& manifest() { return reader_->manifest(); }
  void open();
  void read_ledger();
  void check_bookmark();
  void check_idle_tables();
  void check_markers(Oid oid, const std::string& name, const TableDefinition& table);
  void save();
  bool needs_swap(const Entry& entry);
  StepContext context_of(const Entry& entry);
  void run_plan(const Entry& step);
  void swap_draft(const Entry& entry);
  bool run_observed(std::span<const Statement> statements);
  void run_counted(std::span<const Statement> statements, const Entry& step);
  void load_listed();
  void load_batches();
  void apply_step(const Entry& step);
  bool execute(const Statement& statement);
  void advance_to(const Entry& entry);
  void report();
  void prune();
  void watch_parts();

  const LoadOptions options_;
  const Folder folder_;
  Client client_;
  Ledger ledger_{client_, options_.target};
  TargetTables tables_{client_, options_.target};
  Inserter inserter_;
  std::optional<File> lock_;
  std::optional<ManifestReader> reader_;

  LedgerPosition done_, saved_;
  std::uint64_t pruned_ = 0, counted_ = 0;    // the last entry that is deleted, and that `status_` knows
  std::optional<Clock::time_point> read_at_;  // when the ledger was read, unless it must be read again
  Clock::time_point next_save_, next_idle_check_;
  std::chrono::milliseconds pause_{0};
  LoadStatus status_;
};

}  // namespace walsift
