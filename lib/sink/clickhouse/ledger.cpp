#include "sink/clickhouse/ledger.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <functional>
#include <sstream>

#include "base/crc32c.h"
#include "base/option_names.h"
#include "sink/clickhouse/sql.h"

namespace walsift {
namespace {

// What the first release's ledger lacks.
constexpr std::array kLaterColumns = {"chain Nullable(UInt32)", "shard UInt32 DEFAULT 1",
                                      "shards UInt32 DEFAULT 1", "selection Nullable(UInt32)",
                                      "place Nullable(UInt32)"};

std::string ledger_tuple(const LedgerPosition& bookmark) {
  return fmt::format("({}, {}, {})", bookmark.entry, bookmark.statement, bookmark.chain.value_or(0));
}

}  // namespace

std::uint32_t selection_checksum(const Manifest& manifest) {
  const ExportSettings& settings = manifest.settings;
  return crc32c(to_bytes(sql::texts(settings.tables) + sql::texts(settings.exclusions.tables) +
                         sql::texts(settings.exclusions.columns)));
}

std::uint32_t place_checksum(const std::string& folder) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), host.size() - 1);
  return crc32c(to_bytes(fmt::format("{}:{}", host.data(), std::filesystem::canonical(folder).string())));
}

// IF NOT EXISTS alone would need the right to create databases.
void Ledger::prepare() {
  const std::string table = target_.table(kTable);
  const std::string columns =
      client_.run(fmt::format("SELECT name{} FORMAT TabSeparated", target_.from_columns(kTable)));
  if (columns.find("place\n") != std::string::npos) return;
  if (!columns.empty()) {
    const auto add = [](const char* column) { return fmt::format("ADD COLUMN IF NOT EXISTS {}", column); };
    return client_.change(fmt::format("ALTER TABLE {} {}", table, sql::list(kLaterColumns, add)));
  }
  if (client_.run("EXISTS DATABASE " + sql::name(target_.database)) != "1\n") {
    client_.change(target_.create_database());
  }
  client_.change(fmt::format(
      "CREATE TABLE IF NOT EXISTS {}{} (export String, entry UInt64, statement UInt32, fingerprint UInt32, "
      "{}, lsn String, written DateTime('UTC') DEFAULT now(), "
      "_version UInt64 MATERIALIZED bitShiftLeft(entry, 16) + statement) {} ORDER BY export {}",
      table, target_.on_cluster(), sql::list(kLaterColumns, std::identity()), target_.engine("_version"),
      target_.fit_settings(fmt::format("SETTINGS {}", kDurableSettings))));
}

LedgerPosition Ledger::read(const std::string& export_id) {
  export_id_ = export_id;
  for (const Statement& statement : target_.catch_up(kTable)) client_.execute(statement.sql);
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

std::vector<LoadedExport> Ledger::exports() {
  std::istringstream rows(client_.run(fmt::format(
      "SELECT export, shard - 1, shards, ifNull(selection, -1), ifNull(place, -1), lsn FROM {} FINAL "
      "ORDER BY written DESC FORMAT TabSeparated",
      target_.table(kTable))));
  std::vector<LoadedExport> found;
  const auto unless_null = [](std::int64_t crc) {
    return crc < 0 ? std::nullopt : std::optional(static_cast<std::uint32_t>(crc));
  };
  std::int64_t selection = 0, place = 0;
  std::string lsn;
  for (LoadedExport row; rows >> row.id >> row.shard.index >> row.shard.count >> selection >> place >> lsn;) {
    row.selection = unless_null(selection);
    row.place = unless_null(place);
    row.lsn = parse_lsn(lsn).value_or(Lsn{});
    found.push_back(row);
  }
  return found;
}

// An initial load replaces all rows. Any other export goes on with those that are there.
void Ledger::check_shard(const Manifest& manifest) {
  const std::vector<LoadedExport> all = exports();
  auto decisive = std::ranges::find(all, manifest.id, &LoadedExport::id);
  if (decisive == all.end() && !manifest.settings.initial_load) decisive = all.begin();
  if (decisive == all.end() || decisive->shard == target_.shard) return;
  throw Error(
      worded("{} on {} was loaded as shard {} of {}, and is now <url> number {} of {}",
             sql::name(target_.database), client_.server(), decisive->shard.index + 1, decisive->shard.count,
             target_.shard.index + 1, target_.shard.count),
      worded("Give the same URLs in the same order as before. To share the rows out anew, begin a new "
             "export with <initial-load> and another <out>."));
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
void Ledger::write(const LedgerPosition& bookmark, std::uint32_t selection, std::uint32_t place) {
  run_guarded(fmt::format(
      "INSERT INTO {} (export, entry, statement, fingerprint, chain, lsn, shard, shards, selection, place) "
      "SELECT {}, {}, {}, {}, {}, {}, {}, {}, {}, {} "
      "WHERE NOT {}",
      target_.table(kTable), sql::text(export_id_), bookmark.entry, bookmark.statement, bookmark.fingerprint,
      bookmark.chain.value_or(0), sql::text(bookmark.lsn.text()), target_.shard.index + 1,
      target_.shard.count, selection, place, has_changed(bookmark)));
  last_ = bookmark;
}

}  // namespace walsift
