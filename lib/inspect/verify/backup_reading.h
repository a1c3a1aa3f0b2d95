// What `verify` finds in the backups themselves, beyond the WAL that they need.
#pragma once

#include "inspect/verify/findings.h"

namespace walsift {

// Adds a finding for each fault in the repository's list of backups. With `reads_files` it also reads all of
// each backup. One that fails gets that as its obstacle.
void check_backups(const Archive& archive, VerifyReport& report, bool reads_files, ThreadPool& pool);

}  // namespace walsift
