#pragma once

#include "print/sql_script.h"
#include "xact/wal_source.h"

namespace walsift {

// Tells `script` what its transactions changed in tables that are not selected, and so were never decoded.
void count_left_out(const WalSource& wal, const SourceOptions& source, ScriptSink& script);

}  // namespace walsift
