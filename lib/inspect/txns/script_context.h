#pragma once

#include "print/sql_script.h"
#include "xact/wal_source.h"

namespace walsift {

// Tells `script` what decoding passes over: what its transactions changed in tables that are not selected,
// and which other transactions the range has, from its `start` on.
void add_context(const WalSource& wal, const SourceOptions& source, Lsn start, ScriptSink& script);

}  // namespace walsift
