// What a script must know of the changes around those that it repairs.
#pragma once

#include "sink/text/script/script.h"
#include "wal/wal_source.h"

namespace walsift {

// Tells `script` what decoding its range from `start` on has passed over: what its transactions changed in
// tables that are not selected, and its horizon.
void add_context(const WalSource& wal, const SourceOptions& source, Lsn start, ScriptSink& script);

// Shows `script` the changes from the end of its range to the end of the WAL, if it has a use for them.
void add_later_changes(Archive& archive, DecodeOptions decode, ThreadPool& pool, DecodeSummary& summary,
                       ScriptSink& script);

}  // namespace walsift
