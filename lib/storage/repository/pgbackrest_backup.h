// One backup of pgBackRest. Its manifest lists every file of the cluster, and tells which backup has the
// bytes.
#pragma once

#include "storage/backup/backup.h"
#include "storage/repository/pgbackrest_info.h"

namespace walsift {

// `stanza` is the folder of the stanza's backups, with its final slash.
std::shared_ptr<const Backup> open_pgbackrest_backup(Store store, std::string stanza, std::string label,
                                                     PgBackRestInfo manifest);

}  // namespace walsift
