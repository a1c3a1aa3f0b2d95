#include "sink/compare/live_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <chrono>

#include "base/ascii.h"
#include "base/option_names.h"
#include "pg/sql_quoting.h"
#include "pg/time.h"
#include "rows/filter/predicate.h"
#include "sink/columnar/converter.h"

namespace walsift {
namespace {

constexpr const char* kBeginReading = R"(
  SET client_encoding = UTF8; SET search_path = pg_catalog, pg_temp; SET DateStyle = ISO; SET TimeZone = UTC;
  SET IntervalStyle = postgres; SET extra_float_digits = 3; SET bytea_output = hex; SET row_security = off;
  SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET quote_all_identifiers = off;
  BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY)";

std::string quote_identifier(std::string_view name) {
  Buffer quoted;
  append_sql_name(quoted, name);
  return std::string(quoted.text());
}

std::string quoted_table(const Table& table) {
  return quote_identifier(table.schema) + "." + quote_identifier(table.name);
}

// A type whose stored form is the text that the server prints for `type`, or for its elements.
std::shared_ptr<const Type> as_printed(const Type& type, bool by_element) {
  constexpr int kUtf8 = 6;
  Type text{
      .kind = TypeKind::kText, .storage = {-1, 4}, .major = type.major, .encoding = find_encoding(kUtf8)};
  if (!by_element) return std::make_shared<const Type>(std::move(text));
  text.delimiter = type.element->delimiter;
  Type array = type;
  array.encoding = text.encoding;
  array.element = std::make_shared<const Type>(std::move(text));
  return std::make_shared<const Type>(std::move(array));
}

// An export has the oid of a regclass and the like.
std::string selected_value(const Table& table, const Column& column) {
  std::string name = quote_identifier(column.name);
  const Type& type = *column.type;
  if (type.kind == TypeKind::kReference) return name + "::oid";
  if (type.kind == TypeKind::kArray && type.element->kind == TypeKind::kReference) return name + "::oid[]";
  for (const TypeKind kind : {TypeKind::kOpaque, TypeKind::kReference, TypeKind::kAclItem}) {
    const Type* const opaque = find_kind(type, kind);
    if (opaque == nullptr) continue;
    throw Error(
        worded("{}.{} holds the type {}, which a query shows in another form than the export; compare it "
               "without <dsn>",
               table.qualified_name(), column.name, opaque->name));
  }
  return name;
}

// Builds tuples from a query's text, for a stand-in of the table in which every value is a varlena.
class TupleMaker {
 public:
  TupleMaker(const Table& table, const Layout& layout, const TableFilter& filter) {
    Table stand_in = table;
    std::vector<std::string> values(table.columns.size(), "NULL");
    const auto condition = filter.plan(table).filter;
    for (const Field& field : layout.columns) {
      const std::size_t index = source_column(table, field);
      const Column& column = table.columns[index];
      values[index] = selected_value(table, column);
      if (field.type.as_stored)
        throw Error(worded("{} has the stored bytes of its values; compare it without <dsn>", field.name));
      if (field.type.scalar == Scalar::kText && !(condition && condition->columns().contains(column.name)))
        stand_in.columns[index].type = as_printed(*column.type, field.type.shape == Shape::kArray);
    }
    stand_in.slots.clear();
    for (std::size_t i = 0; i < table.columns.size(); ++i) {
      stand_in.slots.push_back({{-1, 1}, static_cast<std::int16_t>(i)});
      if (condition && condition->columns().contains(table.columns[i].name))
        values[i] = selected_value(table, table.columns[i]);
    }
    values.emplace_back("ctid");
    query_ = fmt::format("SELECT {} FROM ONLY {}", fmt::join(values, ", "), quoted_table(table));
    table_ = std::make_shared<const Table>(std::move(stand_in));
  }

  const std::string& query() const { return query_; }

  std::shared_ptr<ChangeBatch> batch_of(const QueryResult& result) {
    auto batch = std::make_shared<ChangeBatch>();
    batch->owned.push_back(table_);
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    batch->loaded_as_of = std::chrono::floor<std::chrono::microseconds>(now).count() - kUnixMicrosAtEpoch;
    for (int row = 0; row < result.rows(); ++row) {
      make_tuple(result, row);
      batch->changes.push_back(
          {.op = Op::kReload,
           .table = table_.get(),
           .new_tid = parse_tid(result.text(row, static_cast<int>(table_->columns.size()))),
           .after = batch->bytes.copy(tuple_.bytes())});
    }
    return batch;
  }

 private:
  static Tid parse_tid(std::string_view text) {
    Tid tid;
    const char* const comma = std::from_chars(text.begin() + 1, text.end(), tid.block).ptr;
    std::from_chars(comma + 1, text.end(), tid.offset);
    return tid;
  }

  void make_tuple(const QueryResult& result, int row) {
    const std::size_t count = table_->columns.size(), header = Tuple::kHeaderSize + (count + 7) / 8;
    tuple_.clear();
    std::memset(tuple_.extend(header), 0, header);
    store(tuple_.data(), static_cast<std::uint16_t>(count));
    tuple_.data()[2] = 1;  // it has a bitmap of nulls
    tuple_.data()[4] = static_cast<std::uint8_t>(header + Tuple::kUnloggedPrefix);
    for (std::size_t i = 0; i < count; ++i) {
      const std::optional<std::string_view> text = result.at(row, static_cast<int>(i));
      if (!text) continue;
      const std::optional<std::string> datum = parse_datum(*table_->columns[i].type, *text);
      if (!datum) {
        throw Error(worded("a value of {}.{} cannot be read from its text; compare it without <dsn>",
                           table_->qualified_name(), table_->columns[i].name));
      }
      tuple_.data()[Tuple::kHeaderSize + i / 8] |= static_cast<std::uint8_t>(1U << (i % 8));
      tuple_.append_raw(static_cast<std::uint32_t>((datum->size() + 4) << 2));
      tuple_.append(*datum);
    }
  }

  std::shared_ptr<const Table> table_;
  std::string query_;
  Buffer tuple_;
};

}  // namespace

LiveSource::LiveSource(const std::string& dsn, const SourceIdentity& identity,
                       std::span<const Table* const> locked)
    : connection_(dsn, identity.database_name) {
  connection_.query(kBeginReading);
  // One that is gone shows in the WAL.
  for (const Table* const table : locked) {
    if (table->kind != 'm') attempt(fmt::format("LOCK ONLY {} IN ACCESS SHARE MODE", quoted_table(*table)));
  }
  const QueryResult moment = connection_.query(R"(
    SELECT system_identifier, d.oid, lsn,
           CASE WHEN NOT pg_is_in_recovery() THEN ('x' || left(pg_walfile_name(lsn), 8))::bit(32)::int8 END,
           txid_snapshot_xmax(s) % 4294967296,
           (SELECT string_agg(', ' || xid % 4294967296, '') FROM txid_snapshot_xip(s) xid)
    FROM pg_database d, pg_control_system(), txid_current_snapshot() s,
         (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END)
           AS now (lsn)
    WHERE datname = current_database())");
  if (static_cast<std::uint64_t>(moment.integer(0, 0)) != identity.system_id ||
      static_cast<Oid>(moment.integer(0, 1)) != identity.database) {
    throw UsageError(worded("<dsn> leads to another database than the one that was exported"),
                     fmt::format("Give the database \"{}\" of the cluster {}.", identity.database_name,
                                 identity.system_id));
  }
  lsn_ = parse_lsn(moment.text(0, 2)).value_or(Lsn{});
  timeline_ = static_cast<Timeline>(moment.integer(0, 3));
  hides_sql_ = fmt::format("_xid != 0 AND (toUInt32(_xid - {0}) < 1000000 OR _xid IN ({0}{1}))",
                           moment.integer(0, 4), moment.text(0, 5));
}

void LiveSource::attempt(const std::string& sql) try {
  connection_.query("SAVEPOINT attempt; " + sql + "; RELEASE attempt");
} catch (const Error&) {
  connection_.query("ROLLBACK TO attempt");
}

// The rollback also gives up the lock, so that no migration waits for the other tables to be read.
void LiveSource::read(const Table& table, const Layout& layout, const TableFilter& filter, const Take& take) {
  constexpr std::size_t kBatchBytes = 1 << 20, kMaxRows = 20'000;
  TupleMaker maker(table, layout, filter);
  const auto query = [this](const std::string& sql) {
    try {
      return connection_.query(sql);
    } catch (const Error& error) {
      throw Error("PostgreSQL says" + error.cause().substr(error.cause().find(':')));
    }
  };
  connection_.query("SAVEPOINT reading");
  try {
    query("DECLARE compared NO SCROLL CURSOR FOR " + maker.query());
    for (std::size_t count = 16;;) {
      const auto batch = maker.batch_of(query(fmt::format("FETCH {} FROM compared", count)));
      take(batch);
      if (batch->changes.size() < count) break;
      count = std::clamp<std::size_t>(count * kBatchBytes / batch->bytes.size(), 1,
                                      std::min(8 * count, kMaxRows));
    }
  } catch (const Error&) {
    connection_.query("ROLLBACK TO reading; RELEASE reading");
    throw;
  }
  connection_.query("ROLLBACK TO reading; RELEASE reading");
}

void LiveSource::switch_wal() {
  if (timeline_ != 0) attempt("SELECT pg_switch_wal()");
}

}  // namespace walsift
