// Exports one database, and loads each checkpoint into ClickHouse meanwhile.
#pragma once

#include "export_job.h"
#include "sink/clickhouse/load_options.h"

namespace walsift {

// `load` is of the run as a whole.
ExitStatus run_replay_job(const ExportJob& job, const LoadOptions& load);

}  // namespace walsift
