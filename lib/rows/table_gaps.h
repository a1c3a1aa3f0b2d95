// Changes to one table that no transaction in the WAL shows.
#pragma once

#include "rows/coverage.h"
#include "rows/emitter.h"

namespace walsift {

// For a transaction that began before the WAL, while only the tables that were there from the start were
// followed.
void report_unseen_start(const CommittedTransaction& transaction, const Coverage& coverage,
                         const Schema& schema, Emitter& emitter);

// pg_surgery logs the page that it leaves, and not which rows it removed or brought back.
void report_replaced_page(Lsn lsn, LocalFile file, const Schema& schema, Emitter& emitter);

}  // namespace walsift
