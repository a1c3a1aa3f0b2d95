// The snapshot that the user names, as a file or as a server.
#pragma once

#include "catalog/source/snapshot.h"
#include "rows/decode.h"
#include "wal/range/resolve.h"

namespace walsift {

// Reads the file, or asks the server.
Snapshot load_snapshot(const SourceOptions& source);
// False if there is none, or it comes through a pipe: that can be read only once, for the catalog.
bool can_reload_snapshot(const SourceOptions& source);
// An idle server logs nothing, but a snapshot knows when the WAL stood where. It borrows both.
OutsideClock snapshot_clock(const SourceOptions& source, const WalSource& wal);
TimeRules time_rules(const DecodeOptions& options, const WalSource& wal);
// For messages, so never the DSN.
std::string snapshot_origin(const SourceOptions& source);

}  // namespace walsift
