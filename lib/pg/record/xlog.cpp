#include "pg/record/xlog.h"

#include "pg/record/multixact.h"
#include "pg/record/packed.h"
#include "pg/version/record_layout.h"

namespace walsift {
namespace {

// Unsigned, so that a nonsensical time wraps and does not overflow.
Timestamp from_unix_seconds(std::uint64_t seconds) {
  constexpr std::uint64_t kYear2000 = 946'684'800;
  return static_cast<Timestamp>((seconds - kYear2000) * 1'000'000);
}

}  // namespace

std::string_view wal_level_name(WalLevel level) {
  switch (level) {
    case WalLevel::kMinimal: return "minimal";
    case WalLevel::kReplica: return "replica";
    case WalLevel::kLogical: return "logical";
  }
  return "?";
}

Checkpoint parse_checkpoint(Bytes bytes, const Major& major) {
  ByteCursor in(bytes);
  Checkpoint point;
  point.redo = in.read<Lsn>("redo");
  point.timeline = in.read<Timeline>("timeline");
  point.previous_timeline = in.read<Timeline>("previous timeline");
  point.full_page_writes = read_bool(in, "full_page_writes");
  in.align(4);
  if (record_layout(major).checkpoint_has_wal_level) point.wal_level = in.read<WalLevel>("wal_level");
  if (record_layout(major).switches_logical_wal) point.logical_wal = read_bool(in, "logical decoding");
  in.align(8);
  point.next_xid = in.read<FullXid>("next xid");
  point.next_oid = in.read<Oid>("next oid");
  point.next_multi = in.read<std::uint32_t>("next multixact");
  point.next_multi_offset = read_member_offset(in, major);
  point.oldest_xid = in.read<Xid>("oldest xid");
  point.oldest_xid_database = in.read<Oid>("database of the oldest xid");
  point.oldest_multi = in.read<std::uint32_t>("oldest multixact");
  point.oldest_multi_database = in.read<Oid>("database of the oldest multixact");
  in.align(8);
  point.time = from_unix_seconds(in.read<std::uint64_t>("checkpoint time"));
  point.oldest_commit_ts_xid = in.read<Xid>("oldest commit timestamp xid");
  point.newest_commit_ts_xid = in.read<Xid>("newest commit timestamp xid");
  point.oldest_active_xid = in.read<Xid>("oldest active xid");
  return point;
}

ParameterChange parse_parameter_change(const Record& record) {
  ByteCursor in(record.main());
  return {.max_connections = in.read<std::int32_t>("max_connections"),
          .max_worker_processes = in.read<std::int32_t>("max_worker_processes"),
          .max_wal_senders = in.read<std::int32_t>("max_wal_senders"),
          .max_prepared_transactions = in.read<std::int32_t>("max_prepared_transactions"),
          .max_locks_per_transaction = in.read<std::int32_t>("max_locks_per_transaction"),
          .wal_level = in.read<WalLevel>("wal_level"),
          .wal_log_hints = read_bool(in, "wal_log_hints"),
          .track_commit_timestamp = read_bool(in, "track_commit_timestamp")};
}

EndOfRecovery parse_end_of_recovery(const Record& record) {
  ByteCursor in(record.main());
  EndOfRecovery end{.time = in.read<Timestamp>("time"),
                    .timeline = in.read<Timeline>("timeline"),
                    .previous_timeline = in.read<Timeline>("previous timeline")};
  if (record_layout(record.major()).checkpoint_has_wal_level) end.wal_level = in.read<WalLevel>("wal_level");
  return end;
}

RestorePoint parse_restore_point(const Record& record) {
  ByteCursor in(record.main());
  return {.time = in.read<Timestamp>("time"), .name = read_c_string(in, "restore point name")};
}

OverwriteContrecord parse_overwrite_contrecord(const Record& record) {
  ByteCursor in(record.main());
  return {.overwritten = in.read<Lsn>("overwritten LSN"), .time = in.read<Timestamp>("time")};
}

bool parse_fpw_change(const Record& record) {
  return read_at<std::uint8_t>(record.main(), 0, "full_page_writes") != 0;
}

Lsn parse_backup_end(const Record& record) { return read_at<Lsn>(record.main(), 0, "backup start"); }

}  // namespace walsift
