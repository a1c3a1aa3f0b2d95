// Backups that the user names by their paths: pg_basebackup's folders, tar files and data directories.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "pg/control_file.h"
#include "storage/backup/backup.h"
#include "storage/backup/backup_entry.h"
#include "storage/io/object_store.h"
#include "storage/io/patience.h"

namespace walsift {

// A folder or URL with plain files or with base.tar, base.tar itself, or one tar file of it all. An
// incremental backup comes without those before it.
std::shared_ptr<const Backup> open_named_backup(const std::string& location, const Patience& patience);

// pg_basebackup's output in one folder of a store, plain or in tar files. Null if it holds neither.
std::shared_ptr<const Backup> open_backup_in(const Store& store, const std::string& folder,
                                             const std::map<std::string, std::string>& tablespaces = {});

// A backup's label, if it can be had without reading all of it.
std::optional<BackupLabel> peek_backup_label(const std::string& location, const Patience& patience);

// An entry for each, which opens an incremental backup together with the ones that it builds on.
std::vector<BackupEntry> list_named_backups(const std::vector<std::string>& locations,
                                            const Patience& patience);

}  // namespace walsift
