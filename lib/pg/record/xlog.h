// The records of checkpoints, settings and the WAL itself.
#pragma once

#include <optional>
#include <string_view>

#include "pg/record/record.h"

namespace walsift {

enum class XlogOp : std::uint8_t {
  kCheckpointShutdown = 0x00,
  kCheckpointOnline = 0x10,
  kNoop = 0x20,
  kNextOid = 0x30,
  kSwitch = 0x40,
  kBackupEnd = 0x50,
  kParameterChange = 0x60,
  kRestorePoint = 0x70,
  kFpwChange = 0x80,
  kEndOfRecovery = 0x90,
  kFpiForHint = 0xA0,
  kFpi = 0xB0,
  kOverwriteContrecord = 0xD0,
  kCheckpointRedo = 0xE0,  // 17 and later
};

constexpr XlogOp xlog_op(std::uint8_t info) { return static_cast<XlogOp>(info & 0xF0); }
constexpr bool is_checkpoint(XlogOp op) {
  return op == XlogOp::kCheckpointShutdown || op == XlogOp::kCheckpointOnline;
}

enum class WalLevel : std::int32_t { kMinimal, kReplica, kLogical };
std::string_view wal_level_name(WalLevel level);  // "?" for any other value

// CheckPoint in catalog/pg_control.h, in its stored order.
struct Checkpoint {
  Lsn redo;
  Timeline timeline = 0;
  Timeline previous_timeline = 0;
  bool full_page_writes = false;
  std::optional<WalLevel> wal_level;  // 17 and later
  std::optional<bool> logical_wal;    // 19 and later
  FullXid next_xid{};
  Oid next_oid{};
  std::uint32_t next_multi = 0;
  std::uint64_t next_multi_offset = 0;
  Xid oldest_xid{};
  Oid oldest_xid_database{};
  std::uint32_t oldest_multi = 0;
  Oid oldest_multi_database{};
  Timestamp time = 0;  // stored as whole seconds since 1970
  Xid oldest_commit_ts_xid{};
  Xid newest_commit_ts_xid{};
  Xid oldest_active_xid{};  // 0 in a shutdown checkpoint and at wal_level=minimal
};
Checkpoint parse_checkpoint(Bytes bytes, const Major& major);  // pg_control holds one too
inline Checkpoint parse_checkpoint(const Record& record) {
  return parse_checkpoint(record.main(), record.major());
}

// xl_parameter_change
struct ParameterChange {
  std::int32_t max_connections;
  std::int32_t max_worker_processes;
  std::int32_t max_wal_senders;
  std::int32_t max_prepared_transactions;
  std::int32_t max_locks_per_transaction;
  WalLevel wal_level;
  bool wal_log_hints;
  bool track_commit_timestamp;
};
ParameterChange parse_parameter_change(const Record& record);

// xl_end_of_recovery
struct EndOfRecovery {
  Timestamp time = 0;
  Timeline timeline = 0;
  Timeline previous_timeline = 0;
  std::optional<WalLevel> wal_level;  // 17 and later
};
EndOfRecovery parse_end_of_recovery(const Record& record);

// xl_restore_point
struct RestorePoint {
  Timestamp time;
  std::string_view name;
};
RestorePoint parse_restore_point(const Record& record);

// xl_overwrite_contrecord
struct OverwriteContrecord {
  Lsn overwritten;
  Timestamp time;
};
OverwriteContrecord parse_overwrite_contrecord(const Record& record);

bool parse_fpw_change(const Record& record);  // the new value of full_page_writes
Lsn parse_backup_end(const Record& record);   // where that backup started

}  // namespace walsift
