// What a salvage puts in the place of a pg_control that is lost or damaged.
#pragma once

#include "pg/control_file.h"
#include "storage/backup/backup.h"
#include "wal/wal_source.h"

namespace walsift {

// That of a server which crashed after a checkpoint in `wal`: the one that `start` belongs to, or without
// that the last which is known to be in the files. Nothing if the WAL has none.
std::optional<ControlFile> rebuild_control_file(const Backup& files, const WalSource& wal,
                                                std::optional<Lsn> start);

}  // namespace walsift
