// Holds the tables in ClickHouse against the source, and mends them.
#pragma once

#include "sink/clickhouse/load_options.h"
#include "sink/compare/table_result.h"
#include "sink/export/export.h"

namespace walsift {

struct CompareOptions {
  // As for the replay. With a DSN the rows come from that server, and else from the backup and the WAL. Table
  // entries that are not the export's choose among its tables.
  ExportOptions exported;
  LoadOptions load;
  bool repair = false;
  std::function<void(std::uint64_t done, std::uint64_t total)>
      on_progress;  // in bytes of the backup's tables
};

// One result for each table of the export. A replay may be running meanwhile. The folder is only read, and so
// is ClickHouse without `repair`.
std::vector<TableResult> compare_copy(Archive& archive, const CompareOptions& options, ThreadPool& pool);

}  // namespace walsift
