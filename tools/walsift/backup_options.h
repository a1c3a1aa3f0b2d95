// The options that name a backup, and what commands say about the one that they read.
#pragma once

#include <string>

#include "command_line.h"
#include "storage/archive/archive.h"
#include "storage/backup/backup_options.h"

namespace walsift {

// --base-backup, which may be repeated, and --backup.
void add_backup_options(Command& command, BackupOptions& backups, const std::string& path_help);

// Whether one of the paths is a backup tool's repository, and so may stand in for those options.
bool names_a_repository(const ArchiveOptions& archive);

}  // namespace walsift
