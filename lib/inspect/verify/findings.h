// What is wrong with an archive, and what it costs.
#pragma once

#include "inspect/verify/backup_status.h"
#include "inspect/verify/health.h"

namespace walsift {

enum class Severity : std::uint8_t { kError, kWarning };

// What a fault costs a recovery that runs into it.
struct Impact {
  Lsn reaches;
  std::optional<CommitMark> last_commit;
  std::optional<Lsn> readable_again;
  std::uint64_t stranded_commits = 0;
};

struct Finding {
  Severity severity = Severity::kError;
  std::string code;
  std::string segment;  // may be empty
  std::optional<Lsn> lsn;
  std::string message, remedy;
  std::string server_log;  // what a server that meets it says
  std::optional<Impact> impact;
};

struct VerifyReport {
  ArchiveHealth health;
  std::vector<Finding> findings;  // errors first
  std::vector<BackupStatus> backups;

  std::size_t count(Severity severity) const;
};

// If a timeline was named, a fault is an error only if it lies on one of the lineages that `matter`.
VerifyReport judge_health(const Archive& archive, ArchiveHealth health, const std::vector<Lineage>& matter,
                          ThreadPool& pool, const std::vector<BackupEntry>& named = {});
// For one recovery, to which only the intended lineage matters.
VerifyReport verify_archive(const Archive& archive, const HealthOptions& options, ThreadPool& pool);

// Nothing if the timeline's history file is sound, or it needs none.
std::optional<Finding> check_history(const Archive& archive, Timeline timeline);

}  // namespace walsift
