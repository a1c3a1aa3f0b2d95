#pragma once

#include "catalog/source/snapshot.h"
#include "rows/decode.h"

namespace walsift {

// Reads the file, or asks the server.
Snapshot load_snapshot(const SourceOptions& source);
// False if there is none, or it comes through a pipe: that can be read only once, for the catalog.
bool can_reload_snapshot(const SourceOptions& source);
// For messages, so never the DSN.
std::string snapshot_origin(const SourceOptions& source);

}  // namespace walsift
