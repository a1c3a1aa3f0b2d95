// Runs an export.
#pragma once

#include <chrono>

#include "sink/export/batch_writer.h"
#include "sink/export/file_growth.h"
#include "sink/export/manifest.h"

namespace walsift {

struct ExportOptions {
  std::string folder;
  std::string format;  // "native" or "parquet"
  TableFilter filter;
  MappingOptions mapping;
  std::vector<std::string> reload;                 // patterns of tables to load again from the base backup
  std::chrono::duration<double> interval{30};      // between checkpoints, at the least
  std::chrono::duration<double> load_interval{2};  // the same during the initial load
  FileAge file_age;
  std::optional<Lsn> load_at;  // a new export begins there; unlike a start, later runs need not repeat it
  DecodeOptions decode;        // the source, range, memory, initial load and following
};

struct ExportStatus {
  ExportCounts counts;                    // of what this run has published
  Position position;                      // of the last checkpoint
  std::string oldest_segment;             // that going on needs
  Lsn read, end;                          // how far the WAL is read, and how far there is any
  std::uint64_t loaded = 0, to_load = 0;  // bytes of the tables that this run loads from the backup
  Timestamp last_commit = 0;              // the time of the last one published; 0 for none in this run
  double lag = 0;  // in seconds, of the newest commit that has been read; 0 once all are published
  Timestamp first_unpublished = 0;     // the time of the first commit since the last checkpoint; 0 for none
  const Manifest* manifest = nullptr;  // as of the last checkpoint; valid until the run returns
};

// Called on the thread that runs the export. What it throws ends the run.
class ExportObserver {
 public:
  virtual ~ExportObserver() = default;

  virtual void begin(const DecodeStart& /*start*/) {}
  virtual void progress(const ExportStatus& /*status*/) {}  // often, also while waiting for WAL
  virtual void checkpoint_nears() {}  // a follower will publish rows in a moment, unless that is held back
  virtual void checkpoint(const ExportStatus& /*status*/) {}
  // True puts off a checkpoint that is due.
  virtual bool holds_back() { return false; }
};

// Starts an export, or goes on with the one in the folder. Throws WaitStopped if it was stopped while it
// loaded tables from the backup.
DecodeSummary run_export(Archive& archive, const ExportOptions& options, ThreadPool& pool,
                         ExportObserver& observer);

// The oldest WAL that the export in the folder needs, if there is one.
std::optional<Lsn> restart_of_export(const std::string& folder);
// The system identifier of its source.
std::optional<std::uint64_t> cluster_of_export(const std::string& folder);

}  // namespace walsift
