#include "rows/source/source_cluster.h"

#include "pg/control_file.h"
#include "rows/source/snapshot_source.h"
#include "storage/backup/backup_files.h"

namespace walsift {

std::optional<std::uint64_t> cluster_of(const SourceOptions& source) {
  if (can_reload_snapshot(source)) return load_snapshot(source).catalog.system_id;
  if (source.backup_path.empty()) return std::nullopt;
  const BackupFiles files(source.backup_path);
  const Major& major = files.parse("PG_VERSION", parse_version_file);
  return files.parse("global/pg_control", [&](const std::string& content) {
    return parse_control_file(to_bytes(content), major).system_id;
  });
}

}  // namespace walsift
