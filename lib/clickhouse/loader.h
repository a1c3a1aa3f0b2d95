#pragma once

#include "clickhouse/inserter.h"
#include "clickhouse/ledger.h"
#include "export/manifest_reader.h"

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
};

// Applies an export's entries to ClickHouse, each in effect once.
//
// Rows are versioned, so a batch can be sent again as long as no later step has run. A statement can be run
// again as long as nothing at all has come after it. So the ledger is written on both sides of a statement,
// and only now and then among batches. Any call may throw Stopped.
class Loader {
 public:
  // Connects. The folder need not exist before the first `load`.
  explicit Loader(LoadOptions options);

  // Makes the database and its ledger. Call it first.
  void prepare();

  // Loads all that the manifest lists by now. False if there was nothing.
  bool load();
  // For a caller that loads again and again: how long to wait, so that the server's merges keep up.
  std::chrono::milliseconds pause() const { return pause_; }
  // Brings the ledger up to date.
  void save();

 private:
  using Clock = std::chrono::steady_clock;

  const Manifest& manifest() { return reader_->manifest(); }
  void open();
  void check_bookmark();
  void load_listed();
  void load_batches();
  void apply_step(const Entry& step);
  void execute(const Statement& statement, const Entry& step);
  void advance_to(const Entry& entry);
  void report();
  void prune();
  void watch_parts();

  const LoadOptions options_;
  const Folder folder_;
  Client client_;
  Ledger ledger_{client_, options_.target};
  Inserter inserter_;
  std::optional<File> lock_;
  std::optional<ManifestReader> reader_;

  Bookmark done_, saved_;
  std::uint64_t pruned_ = 0, counted_ = 0;  // the last entry that is deleted, and that `status_` knows
  Clock::time_point next_save_;
  std::chrono::milliseconds pause_{0};
  LoadStatus status_;
};

}  // namespace walsift
