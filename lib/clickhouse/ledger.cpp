#include "clickhouse/ledger.h"

#include <fmt/core.h>

#include <sstream>

#include "clickhouse/sql.h"

namespace walsift {
namespace {

constexpr std::string_view kTable = "_walsift_ledger";

}  // namespace

// IF NOT EXISTS alone would need the right to create databases.
void Ledger::prepare() {
  if (client_.run("EXISTS DATABASE " + sql::name(target_.database)) != "1\n") {
    client_.change(target_.create_database());
  }
  if (client_.run("EXISTS TABLE " + target_.table(kTable)) == "1\n") return;
  client_.change(fmt::format(
      "CREATE TABLE IF NOT EXISTS {}{} (export String, entry UInt64, statement UInt32, fingerprint UInt32, "
      "lsn String, written DateTime('UTC') DEFAULT now(), "
      "_version UInt64 MATERIALIZED bitShiftLeft(entry, 16) + statement) {} ORDER BY export SETTINGS {}",
      target_.table(kTable), target_.on_cluster(), target_.engine("_version"), Target::kDurable));
}

Bookmark Ledger::read(const std::string& export_id) {
  for (const Statement& statement : target_.catch_up(kTable)) client_.run(statement.sql);
  std::istringstream row(client_.run(fmt::format(
      "SELECT entry, statement, fingerprint, lsn FROM {} FINAL WHERE export = {} FORMAT TabSeparated",
      target_.table(kTable), sql::text(export_id))));
  Bookmark bookmark;
  std::string lsn;
  row >> bookmark.entry >> bookmark.statement >> bookmark.fingerprint >> lsn;
  bookmark.lsn = parse_lsn(lsn).value_or(Lsn{});
  return bookmark;
}

void Ledger::write(const std::string& export_id, const Bookmark& bookmark) {
  client_.run(
      fmt::format("INSERT INTO {} (export, entry, statement, fingerprint, lsn) VALUES ({}, {}, {}, {}, {})",
                  target_.table(kTable), sql::text(export_id), bookmark.entry, bookmark.statement,
                  bookmark.fingerprint, sql::text(bookmark.lsn.text())));
}

}  // namespace walsift
