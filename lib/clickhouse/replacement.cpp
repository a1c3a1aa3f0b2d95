#include "clickhouse/replacement.h"

#include <fmt/core.h>

#include <algorithm>

#include "clickhouse/sql.h"

namespace walsift {

std::string StepContext::stamp(std::string_view deed, std::uint64_t number) const {
  return fmt::format("{} entry {} of export {}.", deed, number, manifest.id);
}

Replacement::Replacement(const StepContext& context)
    : target_(context.target), spare_("_walsift_rebuild_" + std::to_string(raw(context.entry.oid))) {}

void Replacement::create(const std::string& name, const TableDefinition& defined) {
  Statement statement{"CREATE OR REPLACE TABLE " + target_.definition(name, defined)};
  if (has_additions(defined)) {
    statement.problem = "the table cannot be made anew with all that was added to it in ClickHouse";
    statement.remedy = "Change or remove there what does not suit the source's new columns, and run again.";
  }
  add(std::move(statement));
}

void Replacement::copy(const std::string& to, const std::vector<std::string>& columns,
                       const std::string& from, const std::vector<std::string>& values,
                       std::string_view rest) {
  for (Statement& statement : target_.catch_up(from)) add(std::move(statement));
  add({fmt::format("INSERT INTO {} ({}) SETTINGS insert_allow_materialized_columns = 1\nSELECT {}\nFROM {}{}",
                   target_.table(to), sql::list(columns, sql::name), sql::list(values, std::identity()),
                   target_.table(from), rest)});
}

// With `final = 1` in the account's profile, the markers would stay behind.
void Replacement::copy(const std::string& to, const TableDefinition& defined, const std::string& from,
                       const TableDefinition& source, std::string_view rest) {
  const std::vector<std::string> stored = stored_additions(defined);
  std::vector<std::string> columns, values;
  for (const TableDefinition::Column& column : defined.columns) {
    if (column.name == "_version" || source.find(column.name) == nullptr) continue;
    if (column.origin == TableDefinition::Origin::kUser && std::ranges::count(stored, column.name) == 0)
      continue;
    columns.push_back(column.name);
    values.push_back(sql::name(column.name));
  }
  copy(to, columns, from, values, fmt::format("{} SETTINGS final = 0", rest));
}

void Replacement::write_note(const std::string& name, const TableDefinition& defined) {
  add({fmt::format("ALTER TABLE {}{} COMMENT COLUMN _version {}", target_.table(name), target_.on_cluster(),
                   sql::text(defined.note()))});
}

void Replacement::require_unchanged(const std::string& name, const TableDefinition& read) {
  if (read.checksum.empty()) return;
  add(guard(fmt::format("toString(cityHash64(create_table_query)) != {}", sql::text(read.checksum)),
            target_.from_tables(name), "the table was altered meanwhile", ""));
}

void Replacement::exchange(const std::string& aside, const std::string& name,
                           const TableDefinition& defined) {
  add({fmt::format("EXCHANGE TABLES {} AND {}{}", target_.table(aside), target_.table(name),
                   target_.on_cluster()),
       fmt::format("SELECT count(){} AND comment = {} FORMAT TabSeparated", target_.from_columns(name),
                   sql::text(defined.note()))});
}

void Replacement::feed_views(const std::string& name, const TableDefinition& live, Lsn since) {
  if (live.has_views) copy(name, live, name, live, fmt::format(" WHERE _lsn >= {}", since.value));
}

void Replacement::drop(const std::string& name) {
  add({fmt::format("DROP TABLE IF EXISTS {}{}", target_.table(name), target_.on_cluster())});
}

}  // namespace walsift
