// Where a sequence stands at the position of a PageSource.
#pragma once

#include <optional>

#include "pg/page/sequence.h"
#include "redo/backup/page_source.h"

namespace walsift {

// As a server that recovered to there would have it, so up to 32 values and its cache ahead of the last one
// that was handed out. Nothing if the backup and the WAL cannot tell, as for an unlogged sequence. Name the
// files in `announce_reading` first, with those of the tables, or each may cost a pass over the WAL.
std::optional<SequenceState> read_sequence(PageSource& pages, const RelFile& file, bool is_unlogged);

}  // namespace walsift
