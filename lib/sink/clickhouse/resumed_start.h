// Where a new export begins, if ClickHouse has the tables of one whose folder is lost.
#pragma once

#include "sink/clickhouse/load_options.h"
#include "sink/export/export.h"

namespace walsift {

// An initial load as of the backup's end would take readers back in time until the WAL since is loaded. This
// is the moment that the tables have reached, if it is later than that and the range can begin there. Throws
// as `check_designs_are_kept` does.
std::optional<Lsn> take_up_loaded_tables(Archive& archive, const ExportOptions& options,
                                         const LoadOptions& load, ThreadPool& pool);

}  // namespace walsift
