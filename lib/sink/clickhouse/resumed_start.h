// Where a new export begins, if ClickHouse has the tables of one whose folder is lost.
#pragma once

#include "rows/decode.h"
#include "sink/clickhouse/load_options.h"

namespace walsift {

// An initial load as of the backup's end would take readers back in time until the WAL since is loaded. This
// is the moment that the tables have reached, if it is later than that and the range can begin there.
std::optional<Lsn> moment_of_loaded_tables(Archive& archive, DecodeOptions decode, const LoadOptions& load,
                                           ThreadPool& pool);

}  // namespace walsift
