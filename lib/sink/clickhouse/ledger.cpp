#include "sink/clickhouse/ledger.h"

#include <fmt/core.h>

#include <sstream>

#include "sink/clickhouse/sql.h"

namespace walsift {
namespace {

constexpr std::string_view kTable = "_walsift_ledger";

std::string ledger_tuple(const LedgerPosition& bookmark) {
  return fmt::format("({}, {}, {})", bookmark.entry, bookmark.statement, bookmark.chain.value_or(0));
}

}  // namespace

// IF NOT EXISTS alone would need the right to create databases.
void Ledger::prepare() {
  const std::string table = target_.table(kTable);
  const std::string columns =
      client_.run(fmt::format("SELECT name{} FORMAT TabSeparated", target_.from_columns(kTable)));
  if (columns.find("chain\n") != std::string::npos) return;
  if (!columns.empty()) {
    return client_.change(fmt::format(
        "ALTER TABLE {} ADD COLUMN IF NOT EXISTS chain Nullable(UInt32) AFTER fingerprint", table));
  }
  if (client_.run("EXISTS DATABASE " + sql::name(target_.database)) != "1\n") {
    client_.change(target_.create_database());
  }
  client_.change(fmt::format(
      "CREATE TABLE IF NOT EXISTS {}{} (export String, entry UInt64, statement UInt32, fingerprint UInt32, "
      "chain Nullable(UInt32), lsn String, written DateTime('UTC') DEFAULT now(), "
      "_version UInt64 MATERIALIZED bitShiftLeft(entry, 16) + statement) {} ORDER BY export SETTINGS {}",
      table, target_.on_cluster(), target_.engine("_version"), kDurableSettings));
}

LedgerPosition Ledger::read(const std::string& export_id) {
  export_id_ = export_id;
  for (const Statement& statement : target_.catch_up(kTable)) client_.run(statement.sql);
  std::istringstream(
      client_.run(fmt::format("SELECT uuid{} FORMAT TabSeparated", target_.from_tables(kTable)))) >>
      table_uuid_;
  std::istringstream row(client_.run(fmt::format(
      "SELECT entry, statement, fingerprint, lsn, chain FROM {} FINAL WHERE export = {} FORMAT TabSeparated",
      target_.table(kTable), sql::text(export_id))));
  last_ = {};
  std::string lsn;
  std::uint32_t chain = 0;
  if (row >> last_.entry >> last_.statement >> last_.fingerprint >> lsn >> chain) last_.chain = chain;
  last_.lsn = parse_lsn(lsn).value_or(Lsn{});
  return last_;
}

// A ledger that was restored into a running server has another uuid, even if its row is the same.
std::string Ledger::has_changed(const LedgerPosition& also_allowed) const {
  return fmt::format(
      "throwIf((SELECT max((entry, statement, ifNull(chain, 0))) NOT IN ({}, {}) FROM {} WHERE export = {}) "
      "OR "
      "(SELECT toString(any(uuid)){}) != {})",
      ledger_tuple(last_), ledger_tuple(also_allowed), target_.table(kTable), sql::text(export_id_),
      target_.from_tables(kTable), sql::text(table_uuid_));
}

void Ledger::run_guarded(const std::string& statement) {
  try {
    client_.run(statement);
  } catch (const ClickHouseError& error) {
    if (error.code() == ClickHouseError::kThrown || error.names_something_missing()) throw ServerChanged();
    throw;
  }
}

void Ledger::confirm() { run_guarded(fmt::format("SELECT {} FORMAT Null", has_changed(last_))); }

// An attempt whose answer was lost may have written the row already.
void Ledger::write(const LedgerPosition& bookmark) {
  run_guarded(fmt::format(
      "INSERT INTO {} (export, entry, statement, fingerprint, chain, lsn) SELECT {}, {}, {}, {}, {}, {} "
      "WHERE NOT {}",
      target_.table(kTable), sql::text(export_id_), bookmark.entry, bookmark.statement, bookmark.fingerprint,
      bookmark.chain.value_or(0), sql::text(bookmark.lsn.text()), has_changed(bookmark)));
  last_ = bookmark;
}

}  // namespace walsift
