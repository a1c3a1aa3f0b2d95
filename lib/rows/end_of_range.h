// Checks that a run which has ended by itself got as far as it should have.
#pragma once

#include "rows/decode.h"
#include "rows/source/landmark.h"

namespace walsift {

// Throws if the WAL ended at `position`, short of `end` or of a landmark. Where the catalog is trusted, the
// latter only goes into the summary.
void check_end_of_range(Lsn position, Lsn end, const Landmarks& landmarks, const DecodeOptions& options,
                        const WalSource& wal, DecodeSummary& summary);

}  // namespace walsift
