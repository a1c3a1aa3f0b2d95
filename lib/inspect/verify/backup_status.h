// Which backups an archive knows of, and how far its WAL takes each.
#pragma once

#include "inspect/verify/health.h"
#include "storage/backup/backup_entry.h"

namespace walsift {

// A backup of a repository, one that the user names, or else one that the archive names, by a .backup file or
// by the record that ends it.
struct BackupStatus {
  std::string label, start_time;  // as the repository or the .backup file gives them
  Timeline timeline = 0;
  Lsn start, stop;
  std::optional<BackupEntry> entry;  // if its files can be found
  bool was_read = false;

  std::string obstacle;       // why it cannot be restored; empty if it can
  bool meets_damage = false;  // that is the obstacle
  bool is_intended = false;   // it ends on the intended lineage
  Timeline reaches_timeline = 0;
  Lsn reaches;
  std::optional<CommitMark> last_commit;
  bool reaches_the_end = false;  // of the intended lineage
};

std::vector<BackupStatus> judge_backups(const Archive& archive, const ArchiveHealth& health,
                                        const std::vector<BackupEntry>& named, ThreadPool& pool);

}  // namespace walsift
