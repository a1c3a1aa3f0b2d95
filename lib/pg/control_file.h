// The files that say where a data directory stands: pg_control, backup_label and PG_VERSION.
#pragma once

#include <optional>
#include <string_view>

#include "pg/record/xlog.h"

namespace walsift {

// global/pg_control (ControlFileData in catalog/pg_control.h).
struct ControlFile {
  enum class State : std::uint32_t {
    kStarting,
    kShutDown,
    kShutDownInRecovery,
    kShuttingDown,
    kInCrashRecovery,
    kInArchiveRecovery,
    kInProduction,
  };

  std::uint64_t system_id = 0;
  std::uint32_t catalog_version = 0;
  State state{};
  Lsn checkpoint_location;
  Checkpoint checkpoint;
  Lsn min_recovery_point;  // of a standby: its files may reflect the WAL up to here
  Timeline min_recovery_timeline = 0;
  WalLevel wal_level = WalLevel::kReplica;
  std::uint32_t block_size = 0;
  std::uint32_t blocks_per_file = 0;
  std::uint32_t segment_size = 0;
  bool has_page_checksums = false;
};

struct BackupLabel {
  Lsn start;
  Timeline timeline = 0;
  bool from_standby = false;
  bool incremental = false;
  Lsn parent_start;  // of the backup that an incremental one builds on
  Timeline parent_timeline = 0;

  bool builds_on(const BackupLabel& earlier) const {
    return incremental && parent_start == earlier.start && parent_timeline == earlier.timeline &&
           earlier.start < start;
  }
};

// Each takes a file's content, and throws an Error with no place.
const Major& parse_version_file(std::string_view text);  // PG_VERSION
ControlFile parse_control_file(Bytes bytes, const Major& major);
BackupLabel parse_backup_label(std::string_view text);

// What follows `name` on a line of a backup_label, or of the .backup file that is archived for it.
std::optional<std::string_view> label_field(std::string_view text, std::string_view name);

}  // namespace walsift
