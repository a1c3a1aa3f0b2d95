// What is known of a backup without opening it: enough to choose one.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "pg/ids.h"

namespace walsift {

class Backup;

struct BackupEntry {
  std::string label;
  std::string tool;             // "pgBackRest"; empty for a backup that the user named by its path
  std::string start_time;       // as the tool tells it, for people
  std::uint64_t system_id = 0;  // 0 if only its files tell
  Timeline timeline = 0;
  Lsn start;
  std::optional<Lsn> stop;  // if not only the WAL tells

  // Why it cannot be read, if its entry shows that. `is_unsupported` tells that from damage.
  std::optional<Error> refusal;
  bool is_unsupported = false;
  std::function<std::shared_ptr<const Backup>()> open;
};

// Fills in the system identifier, the timeline and the start from the backup's own files.
void describe_backup(const Backup& backup, BackupEntry& entry);

}  // namespace walsift
