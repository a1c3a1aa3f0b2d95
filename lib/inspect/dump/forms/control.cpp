// Records about the server as a whole and about its files.

#include "inspect/dump/forms/form.h"
#include "pg/record/database.h"
#include "pg/record/relmap.h"
#include "pg/record/rmgr_names.h"
#include "pg/record/storage.h"
#include "pg/record/xlog.h"

namespace walsift {
namespace {

using enum Rmgr;

void checkpoint(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const Checkpoint point = parse_checkpoint(record);
  out.add("redo", point.redo);
  out.add("timeline", point.timeline);
  out.add("previous_timeline", point.previous_timeline);
  out.add("full_page_writes", point.full_page_writes);
  if (point.wal_level) out.add("wal_level", wal_level_name(*point.wal_level));
  if (point.logical_wal) out.add("logical_decoding", *point.logical_wal);
  out.add("next_xid", point.next_xid);
  out.add("next_oid", point.next_oid);
  out.add("next_multixact", point.next_multi);
  out.add("next_multixact_offset", point.next_multi_offset);
  out.add("oldest_xid", point.oldest_xid);
  out.add("oldest_xid_database", point.oldest_xid_database);
  out.add("oldest_multixact", point.oldest_multi);
  out.add("oldest_multixact_database", point.oldest_multi_database);
  out.add("time", RecordField::Time{point.time});
  out.add("oldest_commit_ts_xid", point.oldest_commit_ts_xid);
  out.add("newest_commit_ts_xid", point.newest_commit_ts_xid);
  out.add("oldest_running_xid", point.oldest_active_xid);
  out.add("shutdown", xlog_op(record.info()) == XlogOp::kCheckpointShutdown);
}

void checkpoint_redo(const Record& /*record*/, ByteCursor& rest, Fields& out) {
  out.add("wal_level", wal_level_name(rest.read<WalLevel>("wal_level")));
}

void backup_end(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  out.add("backup_start", parse_backup_end(record));
}

void parameter_change(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const ParameterChange change = parse_parameter_change(record);
  out.add("max_connections", change.max_connections);
  out.add("max_worker_processes", change.max_worker_processes);
  out.add("max_wal_senders", change.max_wal_senders);
  out.add("max_prepared_transactions", change.max_prepared_transactions);
  out.add("max_locks_per_transaction", change.max_locks_per_transaction);
  out.add("wal_level", wal_level_name(change.wal_level));
  out.add("wal_log_hints", change.wal_log_hints);
  out.add("track_commit_timestamp", change.track_commit_timestamp);
}

void restore_point(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const RestorePoint point = parse_restore_point(record);
  out.add("time", RecordField::Time{point.time});
  out.add("name", point.name);
}

void fpw_change(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  out.add("full_page_writes", parse_fpw_change(record));
}

void end_of_recovery(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const EndOfRecovery end = parse_end_of_recovery(record);
  out.add("time", RecordField::Time{end.time});
  out.add("timeline", end.timeline);
  out.add("previous_timeline", end.previous_timeline);
  if (end.wal_level) out.add("wal_level", wal_level_name(*end.wal_level));
}

void overwrite_contrecord(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const OverwriteContrecord overwrite = parse_overwrite_contrecord(record);
  out.add("overwritten_lsn", overwrite.overwritten);
  out.add("time", RecordField::Time{overwrite.time});
}

void storage_create(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const StorageCreate create = parse_storage_create(record);
  out.add("file", create.file);
  out.add("fork", fork_name(create.fork));
}

void storage_truncate(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const StorageTruncate truncate = parse_storage_truncate(record);
  out.add("file", truncate.file);
  out.add("block_count", truncate.blocks);
  out.add("flags", truncate.flags);
}

void database_create(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const DatabaseCreate create = parse_database_create(record);
  out.add("database", create.database);
  out.add("tablespace", create.tablespace);
  if (database_op(record) != DatabaseOp::kCreateFileCopy) return;
  out.add("source_database", create.source_database);
  out.add("source_tablespace", create.source_tablespace);
}

void database_drop(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const DatabaseDrop drop = parse_database_drop(record);
  out.add("database", drop.database);
  out.add("tablespaces", drop.tablespaces);
}

void tablespace_path(const Record& /*record*/, ByteCursor& rest, Fields& out) {
  out.add("path", read_c_string(rest, "path"));
}

void relmap_update(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  const RelMapUpdate update = parse_relmap_update(record);
  out.add("database", update.database);
  out.add("tablespace", update.tablespace);
  out.add("size", update.map.size());
  out.add_objects("mappings", parse_relation_map(update.map), [&](RelMapping mapping) {
    out.add("relation", mapping.relation);
    out.add("file_number", mapping.file_number);
  });
}

// pg_waldump reads these from the main data, although the server puts them with the blocks.
void generic_fragments(const Record& /*record*/, ByteCursor& rest, Fields& out) {
  if (rest.empty()) return;
  out.add_list("fragments", [&] {
    while (!rest.empty()) {
      out.add_object({}, [&] {
        out.add("offset", rest.read<std::uint16_t>("offset"));
        out.add("size", rest.take(rest.read<std::uint16_t>("length"), "fragment").size());
      });
    }
  });
}

void logical_message(const Record& /*record*/, ByteCursor& rest, Fields& out) {
  rest.align(8);
  const auto prefix_size = rest.read<std::uint64_t>("prefix length");
  const auto payload_size = rest.read<std::uint64_t>("message length");
  out.add("prefix", until_nul(rest.take(prefix_size, "prefix")));
  out.add("payload", RecordField::Blob{rest.take(payload_size, "message")});
}

#define WALSIFT_CHECKPOINT(logical)                                                                \
  "redo <redo>; tli <timeline>; prev tli <previous_timeline>; fpw <full_page_writes?true|false>; " \
  "<wal_level?wal_level <wal_level>; >" logical                                                    \
  "xid <next_xid>; oid <next_oid>; multi <next_multixact>; "                                       \
  "offset <next_multixact_offset>; oldest xid <oldest_xid> in DB <oldest_xid_database>; "          \
  "oldest multi <oldest_multixact> in DB <oldest_multixact_database>; "                            \
  "oldest/newest commit timestamp xid: <oldest_commit_ts_xid>/<newest_commit_ts_xid>; "            \
  "oldest running xid <oldest_running_xid>; <shutdown?shutdown|online>"

// clang-format off
constexpr auto kControlForms = std::to_array<Form>({
  {kXlog, "CHECKPOINT_SHUTDOWN CHECKPOINT_ONLINE", {}, checkpoint,
   {{{12, WALSIFT_CHECKPOINT("")}, {19, WALSIFT_CHECKPOINT("logical decoding <logical_decoding?true|false>; ")}}}},
  {kXlog, "CHECKPOINT_REDO", {}, checkpoint_redo, {{{17, "wal_level <wal_level>"}}}},
  {kXlog, "NOOP SWITCH FPI FPI_FOR_HINT ASSIGN_LSN"},
  {kXlog, "LOGICAL_DECODING_STATUS_CHANGE", {{{19, "bool logical_decoding"}}}, nullptr,
   {{{19, "<logical_decoding?true|false>"}}}},
  {kXlog, "NEXTOID", {{{12, "u32 next_oid"}}}, nullptr, {{{12, "<next_oid>"}}}},
  {kXlog, "BACKUP_END", {}, backup_end, {{{12, "<backup_start>"}}}},
  {kXlog, "PARAMETER_CHANGE", {}, parameter_change,
   {{{12, "max_connections=<max_connections> max_worker_processes=<max_worker_processes> "
          "max_wal_senders=<max_wal_senders> max_prepared_xacts=<max_prepared_transactions> "
          "max_locks_per_xact=<max_locks_per_transaction> wal_level=<wal_level> "
          "wal_log_hints=<wal_log_hints?on|off> track_commit_timestamp=<track_commit_timestamp?on|off>"}}}},
  {kXlog, "RESTORE_POINT", {}, restore_point, {{{12, "<name>"}}}},
  {kXlog, "FPW_CHANGE", {}, fpw_change, {{{12, "<full_page_writes?true|false>"}}}},
  {kXlog, "END_OF_RECOVERY", {}, end_of_recovery,
   {{{12, "tli <timeline>; prev tli <previous_timeline>; time <time><wal_level?; wal_level <wal_level>>"}}}},
  {kXlog, "OVERWRITE_CONTRECORD", {}, overwrite_contrecord, {{{12, "lsn <overwritten_lsn>; time <time>"}}}},

  {kStorage, "CREATE", {}, storage_create, {{{12, "<file:path><fork=main?|_<fork>><file:name>"}}}},
  {kStorage, "TRUNCATE", {}, storage_truncate, {{{12, "<file:path><file:name> to <block_count> blocks flags <flags>"}}}},

  {kDatabase, "CREATE CREATE_FILE_COPY", {}, database_create,
   {{{12, "copy dir <source_tablespace>/<source_database> to <tablespace>/<database>"}}}},
  {kDatabase, "CREATE_WAL_LOG", {}, database_create, {{{15, "create dir <tablespace>/<database>"}}}},
  {kDatabase, "DROP", {}, database_drop, {{{12, "dir<tablespaces* <>/<database>>"}}}},

  {kTablespace, "CREATE", {{{12, "u32 tablespace"}}}, tablespace_path, {{{12, "<tablespace> \"<path>\""}}}},
  {kTablespace, "DROP", {{{12, "u32 tablespace"}}}, nullptr, {{{12, "<tablespace>"}}}},

  {kRelMap, "UPDATE", {}, relmap_update, {{{12, "database <database> tablespace <tablespace> size <size>"}}}},

  {kSequence, "LOG", {{{12, "file file"}}}, nullptr, {{{12, "rel <file>"}}}},

  {kReplicationOrigin, "SET", {{{12, "lsn remote_lsn, u16 origin, bool force"}}}, nullptr,
   {{{12, "set <origin>; lsn <remote_lsn>; force: <force?1|0>"}}}},
  {kReplicationOrigin, "DROP", {{{12, "u16 origin"}}}, nullptr, {{{12, "drop <origin>"}}}},

  {kGeneric, "Generic", {}, generic_fragments, {{{12, "<fragments*offset <offset>, length <size>|; >"}}}},

  {kLogicalMessage, "MESSAGE", {{{12, "u32 database, bool transactional"}}}, logical_message,
   {{{12, "<transactional?|non>transactional message size <payload:count> bytes"},
     {14, "<transactional?|non->transactional, prefix \"<prefix>\"; payload (<payload:count> bytes): "
          "<payload>"}}}},
});
// clang-format on

}  // namespace

std::span<const Form> control_forms() { return kControlForms; }

}  // namespace walsift
