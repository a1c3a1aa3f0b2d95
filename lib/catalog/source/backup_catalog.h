#pragma once

#include "catalog/source/snapshot.h"
#include "redo/backup/database_state.h"

namespace walsift {

struct BackupDatabase {
  DatabaseInfo info;
  std::unique_ptr<DatabaseState> state;
};

// The database of that name. If `name` is empty, the one with that oid, or else the only one that has user
// tables.
BackupDatabase open_database(const BaseBackup& backup, const std::string& name, Oid oid = {});

// The catalog as of the state's position, which is on `timeline`.
Snapshot read_catalog(const BaseBackup& backup, const BackupDatabase& database, Timeline timeline);

// All in one: the catalog as of the backup's end. `archive` may be null.
Snapshot snapshot_from_backup(std::shared_ptr<const Backup> files, const std::string& database,
                              const Archive* archive, ThreadPool& pool);

}  // namespace walsift
