#pragma once

#include "inspect/verify/health.h"

namespace walsift {

// A base backup that the archive names, by a .backup file or by the record that ends it.
struct BackupStatus {
  std::string label, start_time;  // as the .backup file gives them
  Timeline timeline = 0;
  Lsn start, stop;

  std::string obstacle;       // why it cannot be restored; empty if it can
  bool meets_damage = false;  // that is the obstacle
  bool is_intended = false;   // it ends on the intended lineage
  Timeline reaches_timeline = 0;
  Lsn reaches;
  std::optional<CommitMark> last_commit;
  bool reaches_the_end = false;  // of the intended lineage
};

std::vector<BackupStatus> judge_backups(const Archive& archive, const ArchiveHealth& health);

}  // namespace walsift
