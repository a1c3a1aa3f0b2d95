#include "sink/clickhouse/target.h"

#include <fmt/core.h>

#include "base/crc32c.h"
#include "base/error.h"
#include "base/option_names.h"
#include "sink/clickhouse/sql.h"

namespace walsift {

Statement guard(std::string_view condition, std::string_view rest, std::string problem, std::string remedy) {
  return {.sql = fmt::format("SELECT throwIf({}, {}){} FORMAT Null", condition, sql::text(problem), rest),
          .changes_something = false,
          .problem = std::move(problem),
          .remedy = std::move(remedy)};
}

Target::Location Target::locate(std::string_view name) const {
  const std::size_t slash = name.find('/');
  if (slash == std::string_view::npos) return {database, name};
  return {name.substr(0, slash), name.substr(slash + 1)};
}

// An account may lack the right to make a database that is there.
std::vector<Statement> Target::make_room(std::string_view name) const {
  Target other = *this;
  other.database = locate(name).database;
  if (other.database == database) return {};
  return {{other.create_database(), "EXISTS DATABASE " + sql::name(other.database)}};
}

std::string Target::table(std::string_view name) const {
  return sql::name(locate(name).database) + "." + sql::name(locate(name).name);
}

std::string Target::on_cluster() const { return cluster.empty() ? "" : " ON CLUSTER " + sql::name(cluster); }

std::string Target::engine(std::string_view arguments) const {
  return fmt::format("ENGINE = {}ReplacingMergeTree({}{})", is_replicated() ? "Replicated" : "", replica_path,
                     arguments);
}

std::string Target::create_database() const {
  return fmt::format("CREATE DATABASE IF NOT EXISTS {}{}", sql::name(database), on_cluster());
}

Statement Target::rename(std::string_view from, std::string_view to) const {
  return {fmt::format("RENAME TABLE IF EXISTS {} TO {}{}", table(from), table(to), on_cluster())};
}

std::vector<Statement> Target::catch_up(std::string_view name) const {
  if (!is_replicated()) return {};
  return {{.sql = "SYSTEM SYNC REPLICA " + table(name), .changes_something = false}};
}

std::string Target::query_id(std::string_view export_id, std::size_t connection) const {
  return fmt::format("walsift-{}-{:08x}-{}", export_id, crc32c(to_bytes(database)), connection);
}

// Cloud's tables lie in object storage, which has nothing to sync, and it allows only some settings.
std::string Target::fit_settings(std::string clauses) const {
  const std::size_t at = sharing == Sharing::kCloud ? clauses.find(kDurableSettings) : std::string::npos;
  if (at != std::string::npos) clauses.replace(at, kDurableSettings.size(), "index_granularity = 8192");
  return clauses;
}

std::string Target::definition(std::string_view name, const TableDefinition& defined) const {
  return fmt::format("{}{} {} {}{}", table(name), on_cluster(), defined.column_list(),
                     engine(defined.engine_arguments()), fit_settings(defined.clause_list()));
}

std::string Target::from_tables(std::string_view name) const {
  return fmt::format(" FROM system.tables WHERE database = {} AND name = {}",
                     sql::text(locate(name).database), sql::text(locate(name).name));
}

std::string Target::from_columns(std::string_view name) const {
  return fmt::format(" FROM system.columns WHERE database = {} AND table = {}",
                     sql::text(locate(name).database), sql::text(locate(name).name));
}

std::string aside_name(std::string_view prefix, const Entry& entry) {
  const std::string database = entry.table.substr(0, entry.table.find('/') + 1);
  return fmt::format("{}{}{}_{:08x}", database, prefix, raw(entry.oid), crc32c(to_bytes(entry.table)));
}

std::string owner_comment(const SourceIdentity& source, Oid table) {
  return fmt::format("{}table {} {}.", kOwnerPrefix, raw(table), source_words(source));
}

std::string source_words(const SourceIdentity& source) {
  return fmt::format("of database {} in cluster {}", raw(source.database), source.system_id);
}

void check_loadable(const Manifest& manifest) {
  if (manifest.settings.format == "native") return;
  throw UsageError(
      fmt::format("the export has {} files, and only native ones can be loaded", manifest.settings.format),
      worded("Export into another folder with <format> native, or use `walsift replay`."));
}

}  // namespace walsift
