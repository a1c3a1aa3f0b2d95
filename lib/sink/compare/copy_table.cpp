#include "sink/compare/copy_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "base/digits.h"
#include "base/terminal.h"
#include "sink/clickhouse/deployment.h"
#include "sink/clickhouse/distributed.h"
#include "sink/clickhouse/past.h"
#include "sink/clickhouse/shard_rule.h"
#include "sink/clickhouse/sql.h"
#include "sink/clickhouse/tables.h"
#include "sink/columnar/converter.h"
#include "sink/columnar/native.h"

namespace walsift {
namespace {

constexpr std::size_t kRowsPerStatement = 20'000;
// A value whose TTL is due this soon may go while it is being compared.
constexpr std::chrono::hours kExpiryMargin{1};

template <class Row>
std::vector<Row> ask_for_rows(Client& client, const std::string& query) {
  const std::string answer = client.run(query + " FORMAT RowBinary");
  if (answer.size() % sizeof(Row) != 0) throw Error("ClickHouse's answer ends within a row");
  std::vector<Row> rows(answer.size() / sizeof(Row));
  if (!rows.empty()) std::memcpy(static_cast<void*>(rows.data()), answer.data(), answer.size());
  return rows;
}

// As the server prints it, which may be with other spaces.
std::string plain_type(const std::string& type) {
  std::string plain = without_low_cardinality(type);
  std::erase(plain, ' ');
  return plain;
}

bool has_same_type(const TableDefinition::Column& a, const TableDefinition::Column& b) {
  return plain_type(a.type) == plain_type(b.type);
}

void in_portions(std::span<const StoredRow> rows, const auto& act) {
  for (std::size_t at = 0; at < rows.size(); at += kRowsPerStatement)
    act(rows.subspan(at, std::min(kRowsPerStatement, rows.size() - at)));
}

}  // namespace

CopyServer::CopyServer(const LoadOptions& options) : client(options.connection), target(options.target) {
  client.connect();
  fit_to_server(client, target);
}

CopyTable::CopyTable(CopyServer& server, std::string name, const ComparedLayout& of, TableDefinition wanted,
                     Lsn position)
    : server_(server),
      name_(std::move(name)),
      table_(server.target.table(name_)),
      of_(of),
      wanted_(std::move(wanted)),
      position_(position),
      live_(TargetTables(server.client, server.target).find(name_)) {
  find_defects();
  if (!defects_.empty()) return;
  for (const Statement& statement : server_.target.catch_up(name_)) server_.client.run(statement.sql);
  prepare_expressions();
}

void CopyTable::find_defects() {
  if (!live_ || is_foreign()) {
    defects_.push_back(table_ + (live_ ? " was not made from it by walsift" : " is missing"));
    return;
  }
  for (const TableDefinition::Column& column : wanted_.columns) {
    const TableDefinition::Column* const found = live_->find(column.name);
    if (found == nullptr) {
      defects_.push_back(fmt::format("{} lacks the column {}", table_, column.name));
    } else if (!has_same_type(*found, column)) {
      defects_.push_back(
          fmt::format("the column {} of {} is {}, not {}", column.name, table_, found->type, column.type));
    }
  }
  if (!defects_.empty()) return;
  if (std::string defect = distributed_defect(server_.client, server_.target, name_, *live_); !defect.empty())
    defects_.push_back(std::move(defect));
}

// In the type that the export's files have.
std::string CopyTable::value_of(const Field& field) const {
  const std::string type = clickhouse_type(field.type), name = sql::name(field.name);
  return live_.value().find(field.name)->type == type ? name : fmt::format("CAST({} AS {})", name, type);
}

void CopyTable::prepare_expressions() {
  const TableDefinition& live = live_.value();
  const auto soon = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now() + kExpiryMargin);
  const auto cell_of = [&](std::size_t index) {
    const Field& field = of_.fields[index];
    std::string cell = cell_hash_sql(field.type, value_of(field));
    const sql::Clauses& clauses = live.find(field.name)->clauses;
    if (!clauses.contains("TTL")) return cell;
    return fmt::format("if(toInt64(toDateTime64({}, 0)) BETWEEN 1 AND {}, toUInt64(0), {})",
                       clauses.find("TTL")->second, soon, cell);
  };
  std::vector<std::string> identity;
  std::ranges::transform(of_.hashed.identity, std::back_inserter(identity), cell_of);
  std::ranges::transform(of_.hashed.content, std::back_inserter(cells_), cell_of);
  id_ = row_hash_sql(identity);
  hash_ = row_hash_sql(cells_);
  const Shard shard = server_.target.shard;
  misplaced_ = shard.count > 1 ? fmt::format("(NOT ({}))", is_on_shard(live, shard)) : "0";
  expiry_ = expiry_of(live);
}

std::string CopyTable::current(const std::string& condition) const {
  return fmt::format("{} WHERE _lsn < {}",
                     walsift::current_rows(server_.target, name_, live_.value(), condition), position_.value);
}

std::string CopyTable::in_buckets(const Buckets& buckets) const {
  if (buckets.chosen.size() == buckets.count) return "1";
  return fmt::format("bitAnd({}, {}) IN ({})", id_, buckets.count - 1, fmt::join(buckets.chosen, ", "));
}

std::string CopyTable::among(std::span<const StoredRow> rows) const {
  const auto version = [](const StoredRow& row) {
    return fmt::format("({}, {}, {})", row.id, row.lsn, row.seq);
  };
  return fmt::format("({}, _lsn, _seq) IN [{}]", id_, sql::list(rows, version));
}

std::uint64_t CopyTable::stored_rows() {
  return ask_for_rows<std::uint64_t>(server_.client, "SELECT count() FROM " + table_).at(0);
}

std::vector<BucketDigest> CopyTable::digests(const Buckets& buckets) {
  return ask_for_rows<BucketDigest>(
      server_.client,
      fmt::format("SELECT toUInt64(bitAnd({}, {})) AS _walsift_bucket, count(), sum({} + {}) FROM {} "
                  "GROUP BY _walsift_bucket",
                  id_, buckets.count - 1, hash_, misplaced_, current("1")));
}

std::vector<StoredRow> CopyTable::list(const std::string& from, std::size_t limit) {
  return ask_for_rows<StoredRow>(
      server_.client,
      fmt::format("SELECT {}, {}, _lsn, _seq, toUInt8(_is_deleted), toUInt8({}), toUInt16(0), toUInt32({}) "
                  "FROM {} LIMIT {}",
                  id_, hash_, misplaced_, server_.target.shard.index, from, limit));
}

std::vector<StoredRow> CopyTable::current_rows(const Buckets& buckets, std::size_t limit) {
  return list(current(in_buckets(buckets)), limit);
}

std::vector<StoredRow> CopyTable::markers(const Buckets& buckets, std::size_t limit) {
  return list(
      fmt::format("{} WHERE _is_deleted AND _lsn < {} AND {}", table_, position_.value, in_buckets(buckets)),
      limit);
}

std::vector<StoredRow> CopyTable::later_rows(std::size_t limit) {
  return list(fmt::format("{} WHERE _lsn >= {}", table_, position_.value), limit);
}

// An xid comes round again, but not within a gigabyte of WAL. The rows that undo a failover's lost commits
// rank past their commit, and have those commits' xids, which the new primary gives out anew.
bool CopyTable::has_recent_row(const std::string& condition) {
  const std::uint64_t at_commit = row_sequence({.commit = {.xid = Xid{1}}});
  return !list(fmt::format("{0} WHERE _lsn < {1} AND _lsn + {2} > {1} AND _seq < {3} AND {4}", table_,
                           position_.value, 1 << 30, at_commit, condition),
               1)
              .empty();
}

// The user's own columns come along, as a TTL may read them.
std::string CopyTable::as_stored(const HashedRows& rows) const {
  const TableDefinition& live = live_.value();
  Buffer block, digits;
  append_native_block(of_.fields, rows.block, block);
  append_hex(digits, block.bytes());
  const std::string converted = sql::list(of_.fields, [&](const Field& field) {
    return fmt::format("CAST({0} AS {1}) AS {0}", sql::name(field.name), live.find(field.name)->type);
  });
  std::string own;
  for (const TableDefinition::Column& column : live.columns) {
    if (column.origin == TableDefinition::Origin::kUser)
      own += fmt::format(", {} AS {}", value_in_new_row(column), sql::name(column.name));
  }
  return fmt::format("(SELECT *{} FROM (SELECT {} FROM format(Native, unhex('{}'))))", own, converted,
                     digits.text());
}

std::vector<JudgedRow> CopyTable::judge(const HashedRows& rows) {
  std::vector<JudgedRow> judged = ask_for_rows<JudgedRow>(
      server_.client, fmt::format("SELECT {}, toUInt64(ifNull({}, 0)) FROM {} SETTINGS max_threads = 1",
                                  hash_, expiry_.condition, as_stored(rows)));
  if (judged.size() != rows.block.rows)
    throw Error("ClickHouse has not answered for every row that it was sent");
  return judged;
}

std::vector<RowDescription> CopyTable::describe(const HashedRows& rows) { return describe(as_stored(rows)); }

std::vector<RowDescription> CopyTable::describe(std::span<const StoredRow> rows) {
  if (rows.empty()) return {};
  return describe(fmt::format("{} WHERE {}", table_, among(rows)));
}

// A value's text in a list is quoted and escaped, so it has no tab or line break.
std::vector<RowDescription> CopyTable::describe(const std::string& from) {
  std::vector<std::string> parts;
  for (const std::size_t index : of_.layout.key) {
    const std::string& name = of_.fields[index].name;
    parts.push_back(fmt::format("{} || substring(toString([{}]), 2, -1)",
                                sql::text((parts.empty() ? "" : ", ") + printable(name) + " = "),
                                sql::name(name)));
  }
  if (parts.empty())
    parts.emplace_back("format('ctid = ({},{})', toString(intDiv(_tid, 65536)), toString(_tid % 65536))");
  std::istringstream lines(
      server_.client.run(fmt::format("SELECT {}, {}, substring({}, 1, 200) FROM {} FORMAT TabSeparatedRaw",
                                     id_, fmt::join(cells_, ", "), fmt::join(parts, " || "), from)));
  std::vector<RowDescription> rows;
  for (RowDescription row{.cells = cells_}; lines >> row.id; rows.push_back(row)) {
    for (std::string& cell : row.cells) lines >> cell;
    std::getline(lines.ignore(), row.key);
  }
  return rows;
}

void CopyTable::mend_definition() {
  mend_own_table();
  const Target& target = server_.target;
  if (target.spread.cluster.empty()) return;
  for (const Statement& statement :
       plan_distributed(target, name_, TargetTables(server_.client, target).find(name_))) {
    if (statement.changes_something) {
      server_.client.change(statement.sql, statement.unless);
    } else {
      server_.client.execute(statement.sql);
    }
  }
}

// MODIFY COLUMN could fail half way, and the values must be written again in any case.
void CopyTable::mend_own_table() {
  const Target& target = server_.target;
  if (!live_) return server_.client.change("CREATE TABLE IF NOT EXISTS " + target.definition(name_, wanted_));
  const auto alter = [&](const std::string& action) {
    server_.client.change(fmt::format("ALTER TABLE {}{} {}", table_, target.on_cluster(), action));
  };
  std::string place = "FIRST";
  for (const TableDefinition::Column& column : wanted_.columns) {
    const std::string name = sql::name(column.name);
    const TableDefinition::Column* const found = live_->find(column.name);
    if (found == nullptr || !has_same_type(*found, column)) {
      const auto codec = column.clauses.find("CODEC");
      alter("DROP COLUMN IF EXISTS " + name);
      alter(fmt::format("ADD COLUMN IF NOT EXISTS {} {}{} {}", name, column.type,
                        codec != column.clauses.end() ? " CODEC" + codec->second : "", place));
    }
    place = "AFTER " + name;
  }
}

void CopyTable::insert(const HashedRows& rows) {
  const bool takes_all = server_.target.shard.count == 1;
  server_.client.insert(insert_statement(server_.target, name_, live_.value()),
                        native_format().encode(of_.fields, rows.block).bytes.bytes(),
                        takes_all ? rows.block.rows : 0);
}

// A marker's other columns get their defaults, but its dates are today's, or a TTL could take it too early.
void CopyTable::remove(std::span<const StoredRow> rows) {
  std::map<std::string, std::string> values = {
      {"_lsn", "_lsn"},          {"_seq", "_seq + 1"},    {"_rel", "_rel"},   {"_tid", "_tid"},
      {"_commit_ts", "now64()"}, {"_is_deleted", "true"}, {"_op", "'delete'"}};
  if (of_.layout.design.mode == Mode::kKeepDeleted) values["_op"] = "'marker'";
  for (const Field& field : of_.layout.columns) {
    const bool is_time = is_timestamp(field.type.scalar) || field.type.scalar == Scalar::kDate;
    if (is_time && field.type.shape == Shape::kSingle && !field.type.nullable) values[field.name] = "now()";
    if (of_.layout.is_identity(field)) values[field.name] = sql::name(field.name);
  }
  in_portions(rows, [&](std::span<const StoredRow> portion) {
    server_.client.run(fmt::format("INSERT INTO {0} ({1}) SELECT {2} FROM {0} WHERE {3}", table_,
                                   sql::list(values, [](const auto& each) { return sql::name(each.first); }),
                                   sql::list(values, [](const auto& each) { return each.second; }),
                                   among(portion)));
  });
}

void CopyTable::erase(std::span<const StoredRow> rows) {
  in_portions(rows, [&](std::span<const StoredRow> portion) {
    server_.client.change(fmt::format("ALTER TABLE {} DELETE WHERE {}", table_, among(portion)));
  });
}

}  // namespace walsift
