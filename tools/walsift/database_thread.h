// One attempt at the job of one of several databases, on a thread of its own.
#pragma once

#include <thread>

#include "export_job.h"
#include "rows/cluster/rename_watch.h"
#include "sink/export/database_folders.h"

namespace walsift {

class DatabaseThread {
 public:
  struct Outcome {
    ExitStatus status = ExitStatus::kComplete;
    std::exception_ptr error;
    bool was_stopped = false;
  };

  // `all` is the job of the run as a whole, with the options that this database's are made from.
  // `renames` is null unless something is hashed or excluded.
  DatabaseThread(const ExportJob& all, const DatabaseExport& target, double stalled_since, RunExportJob run,
                 RenameWatch* renames);
  ~DatabaseThread();

  void stop() { stop_ = true; }
  bool has_ended() const { return has_ended_; }
  bool has_caught_up() const { return caught_up_; }
  Lsn published() const { return published_; }
  bool matches_a_table() const { return !job_.options.filter.matches_nothing(); }
  Outcome join();

 private:
  void work(const DatabaseExport& target, const RunExportJob& run, RenameWatch* renames);

  std::atomic<bool> stop_ = false, caught_up_ = false, has_ended_ = false;
  std::atomic<Lsn> published_{Lsn{}};
  Archive archive_;
  ExportJob job_;
  Outcome outcome_;
  std::thread thread_;
};

// Those of the run, fitted to one database. It sets no start.
ExportOptions options_of_database(ExportOptions options, const DatabaseExport& target);

}  // namespace walsift
