#include "rows/source/source_cluster.h"

#include "rows/source/snapshot_source.h"
#include "storage/backup/named_backups.h"

namespace walsift {

std::optional<std::uint64_t> cluster_of(const SourceOptions& source) {
  if (can_reload_snapshot(source)) return load_snapshot(source).catalog.system_id;
  if (source.backups.paths.empty()) return std::nullopt;
  BackupEntry entry;
  describe_backup(*open_named_backup(source.backups.paths.front(), {}), entry);
  return entry.system_id;
}

}  // namespace walsift
