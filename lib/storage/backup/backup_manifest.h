// pg_basebackup's list of files, with their sizes and checksums.
#pragma once

#include "storage/backup/backup.h"

namespace walsift {

// The same backup, with each file held against the manifest. It is `files` itself if `manifest` is nothing,
// or has gone stale.
std::shared_ptr<const Backup> with_manifest(std::shared_ptr<const Backup> files,
                                            const std::optional<std::string>& manifest);

}  // namespace walsift
