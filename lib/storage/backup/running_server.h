// Tells the data directory of a running server from one that a crash has left.
#pragma once

#include "storage/backup/backup.h"

namespace walsift {

// Whether a server of this machine runs in it. One on another machine does not show.
bool has_running_server(const Backup& directory);

}  // namespace walsift
