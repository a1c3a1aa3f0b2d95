// The settings that a backup's server ran with.
#pragma once

#include <optional>
#include <string>

#include "storage/backup/backup.h"

namespace walsift {

// As the server would find it in postgresql.conf, what that includes, postgresql.auto.conf and its command
// line. Nothing if a file that may decide it is not in the backup, as Debian's postgresql.conf is not.
std::optional<std::string> configured_value(const Backup& files, const std::string& name,
                                            const std::string& built_in);

}  // namespace walsift
