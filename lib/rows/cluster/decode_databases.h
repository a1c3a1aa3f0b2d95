// Decodes several databases in one pass over the WAL.
#pragma once

#include "rows/cluster/database_choice.h"
#include "rows/decode.h"

namespace walsift {

// As `decode_changes`, for the databases that have a chosen name at the start or in the source, or get one
// later. Each is then followed through its renames until it is dropped. The changes come in the order of
// their commits, and have `Commit::database`. The sink begins once, with the tables of all, and is given no
// point to resume from.
DecodeSummary decode_databases(Archive& archive, const DecodeOptions& options,
                               const DatabaseChoice& databases, ThreadPool& pool, ChangeSink& sink);

}  // namespace walsift
