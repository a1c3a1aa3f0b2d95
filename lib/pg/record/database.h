// The records that create and drop databases.
#pragma once

#include <optional>

#include "pg/record/packed.h"
#include "pg/record/record.h"
#include "pg/version/record_layout.h"

namespace walsift {

// The stored op codes moved in 15, so these are not they.
enum class DatabaseOp : std::uint8_t { kCreateFileCopy, kCreateWalLog, kDrop, kUnknown };

inline DatabaseOp database_op(const Record& record) {
  const bool has_wal_log = record_layout(record.major()).database_has_wal_log;
  switch (record.info()) {
    case 0x00: return DatabaseOp::kCreateFileCopy;
    case 0x10: return has_wal_log ? DatabaseOp::kCreateWalLog : DatabaseOp::kDrop;
    case 0x20: return has_wal_log ? DatabaseOp::kDrop : DatabaseOp::kUnknown;
    default: return DatabaseOp::kUnknown;
  }
}

// xl_dbase_create_file_copy_rec, or xl_dbase_create_wal_log_rec, which has no source.
struct DatabaseCreate {
  Oid database{};
  Oid tablespace{};
  Oid source_database{};
  Oid source_tablespace{};
};

inline DatabaseCreate parse_database_create(const Record& record) {
  ByteCursor in(record.main());
  DatabaseCreate create{.database = in.read<Oid>("database"), .tablespace = in.read<Oid>("tablespace")};
  if (database_op(record) == DatabaseOp::kCreateFileCopy) {
    create.source_database = in.read<Oid>("source database");
    create.source_tablespace = in.read<Oid>("source tablespace");
  }
  return create;
}

// Nothing for any other record, also for the copy onto itself that SET TABLESPACE makes of a database.
inline std::optional<DatabaseCreate> parse_new_database(const Record& record) {
  if (record.rmgr() != Rmgr::kDatabase) return std::nullopt;
  const DatabaseOp op = database_op(record);
  if (op != DatabaseOp::kCreateFileCopy && op != DatabaseOp::kCreateWalLog) return std::nullopt;
  const DatabaseCreate create = parse_database_create(record);
  return create.database != create.source_database ? std::optional(create) : std::nullopt;
}

// xl_dbase_drop_rec
struct DatabaseDrop {
  Oid database;
  Packed<Oid> tablespaces;
};

inline DatabaseDrop parse_database_drop(const Record& record) {
  ByteCursor in(record.main());
  const Oid database = in.read<Oid>("database");
  const bool has_list = record_layout(record.major()).database_drop_has_list;
  const std::uint32_t count = has_list ? in.read<std::uint32_t>("tablespace count") : 1;
  return {.database = database, .tablespaces = {in, count, "tablespaces"}};
}

}  // namespace walsift
