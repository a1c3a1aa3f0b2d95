// The export of one database, which may be one of several.
#pragma once

#include <atomic>
#include <functional>

#include "command_line.h"
#include "metrics.h"
#include "sink/export/export.h"

namespace walsift {

struct ExportJob {
  Archive& archive;
  ThreadPool& pool;
  MetricsFile& metrics;
  ExportOptions options;
  double max_silence = 0;  // see ArchiveWatch
  bool since_is_relative = false;

  // These are for one of several.
  std::string database;                    // the name of its folder
  double stalled_since = 0;                // the Unix time at which an earlier attempt failed
  std::atomic<bool>* caught_up = nullptr;  // set once all the WAL that there was has arrived
  std::atomic<Lsn>* published = nullptr;   // checkpoints have the commits before this

  bool is_alone() const { return database.empty(); }
};

using RunExportJob = std::function<ExitStatus(const ExportJob&)>;

}  // namespace walsift
