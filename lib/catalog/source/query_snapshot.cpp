#include <fmt/core.h>

#include <cstdlib>

#include "base/error.h"
#include "catalog/source/connection.h"
#include "catalog/source/monetary.h"
#include "catalog/source/snapshot.h"
#include "pg/time.h"
#include "pg/types/type.h"
#include "pg/version/major.h"

namespace walsift {
namespace {

// Defaults come as text, so their spelling must not depend on the role's settings.
constexpr const char* kSettings = R"(
  SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL DateStyle = ISO; SET LOCAL TimeZone = UTC;
  SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 1; SET LOCAL bytea_output = hex;
  SET LOCAL lc_monetary = 'C'; SET LOCAL standard_conforming_strings = on; SET LOCAL quote_all_identifiers = off)";

// That of a reg* type is taken as its oid, which is the end of the array's binary form.
constexpr const char* kMissingValueSql = R"(,
  CASE WHEN attmissingval IS NOT NULL AND atttypid IN (SELECT oid FROM pg_type WHERE typname ~ '^reg' AND oid < 10000)
       THEN ('x' || right(encode(anyarray_send(attmissingval), 'hex'), 8))::bit(32)::int8::text
       ELSE array_to_string(attmissingval, '') END)";

// Reads one result row into a catalog row's fields.
class CellReader {
 public:
  CellReader(const QueryResult& result, int row) : result_(result), row_(row) {}

  template <class T>
  void read(T& value) {
    value = static_cast<T>(result_.integer(row_, column_++));
  }
  void read(bool& value) { value = result_.text(row_, column_++) == "t"; }
  void read(IsSet& column) { column.value = result_.at(row_, column_++).has_value(); }
  void read(OnlyColumn& column) { read(column.number); }
  void read(std::string& value) { value = result_.text(row_, column_++); }
  void read(char& value) {
    const std::string_view text = result_.text(row_, column_++);
    value = text.empty() ? '\0' : text.front();
  }
  template <class T>
  void read(std::vector<T>& values) {
    const std::string text(result_.text(row_, column_++));
    char* end = nullptr;
    for (const char* next = text.c_str(); *next != '\0'; next = end) {
      values.push_back(static_cast<T>(std::strtoll(next, &end, 10)));
      if (end == next) break;
    }
  }
  void read(MissingValue& value) {
    if (const auto text = result_.at(row_, column_++))
      value = {MissingValue::Form::kPrintedElement, std::string(*text)};
  }

 private:
  const QueryResult& result_;
  int row_;
  int column_ = 0;
};

template <class Row>
std::string select_statement(int major) {
  std::string sql = "SELECT xmin";
  const Row blank;
  Row::fields(blank, [&]<class T>(const char* name, const T&, At at) {
    if (at.in(major) == At::kAbsent) {
      sql += ", 0";
    } else if (std::is_same_v<T, OnlyColumn>) {
      sql += fmt::format(", {}[1]", name);
    } else {
      sql += std::is_same_v<T, MissingValue>
                 ? kMissingValueSql
                 : fmt::format(", {}{}", name, std::is_same_v<T, Oid> ? "::oid" : "");
    }
  });
  sql += fmt::format(" FROM {}", Row::kName);
  if constexpr (std::is_same_v<Row, AttributeRow>) {
    sql +=
        " WHERE attnum > 0 AND attrelid IN (SELECT oid FROM pg_class WHERE relkind IN ('r', 'p', 'm', 'c', "
        "'v', 'f')"
        " AND relpersistence <> 't')";
  }
  if constexpr (std::is_same_v<Row, TriggerRow>) sql += " WHERE tgconstraint = 0";
  if constexpr (std::is_same_v<Row, ConstraintRow>) sql += " WHERE contype = 'n' AND conrelid <> 0";
  return sql;
}

template <class Row>
void query_rows(Connection& connection, Catalog& catalog) {
  if (!catalog.needs<Row>()) return;
  if constexpr (std::is_base_of_v<OptionalRow, Row>) {
    const std::string may_read = fmt::format("SELECT has_table_privilege('{}', 'SELECT')", Row::kName);
    if (connection.query(may_read).text(0, 0) != "t") return;
  }
  const QueryResult result = connection.query(select_statement<Row>(catalog.major));
  for (int i = 0; i < result.rows(); ++i) {
    Row row;
    CellReader cells(result, i);
    cells.read(row.xmin);
    Row::fields(row, [&](const char*, auto& value, At) { cells.read(value); });
    catalog.put(std::move(row));
  }
}

void query_database(Connection& connection, Catalog& catalog) {
  const QueryResult result = connection.query(R"(
    SELECT system_identifier, current_setting('block_size'), d.oid, dattablespace, datname, encoding,
           CASE coalesce(to_jsonb(d) ->> 'datlocprovider', 'c')
             WHEN 'b' THEN 'C' WHEN 'i' THEN 'ICU' WHEN 'c' THEN regexp_replace(datcollate::text, '^POSIX$', 'C') END
    FROM pg_database d, pg_control_system() WHERE datname = current_database())");
  CellReader cells(result, 0);
  std::size_t block_size = 0;
  cells.read(catalog.system_id);
  cells.read(block_size);
  cells.read(catalog.placement.database);
  cells.read(catalog.placement.tablespace);
  cells.read(catalog.database.name);
  cells.read(catalog.database.encoding);
  cells.read(catalog.database.collation);
  if (block_size != kBlockSize) {
    throw Error(fmt::format("the server was built with pages of {} bytes, and walsift reads only {}",
                            block_size, kBlockSize));
  }
}

void query_roles(Connection& connection, Catalog& catalog) {
  const QueryResult result = connection.query("SELECT oid, rolname FROM pg_roles");
  for (int i = 0; i < result.rows(); ++i)
    catalog.database.roles[static_cast<Oid>(result.integer(i, 0))] = result.text(i, 1);
}

// pg_relation_filenode() ignores the transaction's snapshot, so it serves only where relfilenode cannot.
void query_relation_map(Connection& connection, Catalog& catalog) {
  const QueryResult result = connection.query(R"(
    SELECT pg_relation_filenode(oid), oid FROM pg_class
    WHERE relfilenode = 0 AND NOT relisshared AND pg_relation_filenode(oid) IS NOT NULL)");
  for (int i = 0; i < result.rows(); ++i) {
    catalog.system_files[{.number = static_cast<Oid>(result.integer(i, 0))}] =
        static_cast<Oid>(result.integer(i, 1));
  }
}

XidSnapshot query_xids(Connection& connection) {
  const QueryResult bounds =
      connection.query("SELECT txid_snapshot_xmin(s), txid_snapshot_xmax(s) FROM txid_current_snapshot() s");
  XidSnapshot xids{static_cast<FullXid>(bounds.integer(0, 0)), static_cast<FullXid>(bounds.integer(0, 1))};
  const QueryResult running = connection.query("SELECT txid_snapshot_xip(txid_current_snapshot())");
  for (int i = 0; i < running.rows(); ++i)
    xids.running.push_back(static_cast<FullXid>(running.integer(i, 0)));
  return xids;
}

CatalogMoment query_position(Connection& connection, bool standby) {
  const QueryResult result = connection.query(standby ? R"(
    SELECT greatest(timeline_id, min_recovery_end_timeline), pg_catalog.pg_last_wal_replay_lsn()
    FROM pg_catalog.pg_control_checkpoint(), pg_catalog.pg_control_recovery())"
                                                      : R"(
    SELECT ('x' || left(pg_walfile_name(lsn), 8))::bit(32)::int8, lsn FROM pg_current_wal_insert_lsn() lsn)");
  return CatalogMoment::at(static_cast<Timeline>(result.integer(0, 0)),
                           parse_lsn(result.text(0, 1)).value_or(Lsn{}));
}

// The locks keep the catalogs' files from moving. They come before the first query, which fixes what is seen.
// Some servers hide pg_proc from users, so an optional catalog is not among them.
void begin_transaction(Connection& connection) {
  std::string catalogs;
  for_each_catalog([&]<class Row>(const Row&) {
    if (!std::is_base_of_v<OptionalRow, Row>)
      catalogs += fmt::format("{}{}", catalogs.empty() ? "" : ", ", Row::kName);
  });
  connection.query(
      fmt::format("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {}; LOCK {} IN ACCESS SHARE MODE",
                  kSettings, catalogs));
}

}  // namespace

Snapshot query_snapshot(const std::string& dsn, const std::string& database) {
  Connection connection(dsn, database);
  Snapshot snapshot;
  Catalog& catalog = snapshot.catalog;
  catalog.major = connection.major();
  if (find_major(catalog.major) == nullptr) {
    throw Error(fmt::format("the server runs PostgreSQL {}, and this walsift knows {} to {}", catalog.major,
                            supported_majors().front().number, supported_majors().back().number));
  }
  catalog.database.money = query_money_format(connection);
  const bool standby = connection.query("SELECT pg_catalog.pg_is_in_recovery()").text(0, 0) == "t";
  const Lsn replayed_before = standby ? query_position(connection, standby).earliest : Lsn{};

  begin_transaction(connection);
  query_database(connection, catalog);
  query_roles(connection, catalog);
  query_relation_map(connection, catalog);
  for_each_catalog([&]<class Row>(const Row&) { query_rows<Row>(connection, catalog); });
  snapshot.publications = query_publications(connection, *find_encoding(catalog.database.encoding));
  snapshot.moment = query_position(connection, standby);
  snapshot.moment.database_xmin = static_cast<Xid>(
      connection.query("SELECT xmin FROM pg_database WHERE datname = current_database()").integer(0, 0));
  if (standby) {
    snapshot.moment.earliest =
        replayed_before;  // a standby does not list the transactions that it cannot see
  } else {
    snapshot.moment.xids = query_xids(connection);
    snapshot.moment.time = parse_timestamp(connection.query("SELECT now()").text(0, 0));
  }
  connection.query("COMMIT");
  return snapshot;
}

}  // namespace walsift
