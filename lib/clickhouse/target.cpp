#include "clickhouse/target.h"

#include <fmt/core.h>

#include "base/crc32c.h"
#include "base/error.h"
#include "clickhouse/alter.h"
#include "clickhouse/sql.h"
#include "native/native.h"

namespace walsift {
namespace {

// `_rel` keeps a row in one partition from replacing the deletion marker that its key left in another. If it
// did, dropping the first partition would bring an older row back.
std::string key_columns(const Layout& layout) {
  if (layout.key.empty()) return "_rel, _tid";
  return sql::list(layout.key, [&](std::size_t index) { return sql::name(layout.columns[index].name); }) +
         ", _rel";
}

class StepTranslator {
 public:
  StepTranslator(const Target& target, const Manifest& manifest, const Entry& entry)
      : target_(target), manifest_(manifest), entry_(entry), table_(target.table(entry.table)) {}

  std::vector<Statement> operator()(const BatchFile& /*batch*/) const { return {}; }

  // An export of the next range finds the table there, and goes on with it.
  std::vector<Statement> operator()(const CreateStep& step) const {
    const std::string owner = owner_comment(manifest_.source, entry_.oid);
    const Statement is_ours =
        table_guard(fmt::format("countIf(NOT startsWith(comment, {})) > 0", sql::text(owner)), "tables",
                    "name", "exists, and walsift did not make it from this source table");
    const std::string definition = target_.definition(entry_.table, step.layout, owner);
    if (step.replaces) return {is_ours, {"CREATE OR REPLACE TABLE " + definition}};

    const std::string columns = sql::list(step.layout.all_fields(), [](const Field& field) {
      return fmt::format("({}, {})", sql::text(field.name), sql::text(clickhouse_type(field.type)));
    });
    return {is_ours,
            {"CREATE TABLE IF NOT EXISTS " + definition},
            table_guard(fmt::format("NOT hasAll(groupArray((name, type)), [{}])", columns), "columns",
                        "table", "exists with other columns than this export begins with")};
  }

  std::vector<Statement> operator()(const RenameStep& step) const { return {rename(step.to)}; }

  std::vector<Statement> operator()(const DropStep& step) const {
    if (!step.kept_as.empty()) return {rename(step.kept_as)};
    return {{fmt::format("DROP TABLE IF EXISTS {}{}", table_, target_.on_cluster())}};
  }

  std::vector<Statement> operator()(const TruncateStep& step) const {
    if (step.relations.empty()) return {{fmt::format("TRUNCATE TABLE {}{}", table_, target_.on_cluster())}};
    return {{fmt::format("ALTER TABLE {} DELETE WHERE {}", table_, sql::in_relations(step.relations))}};
  }

  std::vector<Statement> operator()(const AlterStep& step) const {
    return alter_statements(target_, manifest_, entry_, step);
  }

  // The rows get a new version, so that they beat any tombstone that their keys left in the table earlier.
  std::vector<Statement> operator()(const CopyStep& step) const {
    const std::vector<Field> fields = step.layout.all_fields();
    const std::string values = sql::list(fields, [&](const Field& field) {
      if (field.name == "_lsn") return fmt::format("toUInt64({})", entry_.lsn.value);
      return field.name == "_seq" ? fmt::format("toUInt64({})", step.seq) : sql::name(field.name);
    });
    std::vector<Statement> statements = target_.catch_up(step.from);
    statements.push_back(
        {fmt::format("INSERT INTO {} ({})\nSELECT {}\nFROM {} FINAL WHERE {}", table_, column_names(fields),
                     values, target_.table(step.from), sql::in_relations(step.relations))});
    return statements;
  }

  std::vector<Statement> operator()(const MarkStep& /*step*/) const {
    return {
        {fmt::format("ALTER TABLE {} ADD COLUMN IF NOT EXISTS _unknown Array(String) AFTER _exact", table_)}};
  }

 private:
  Statement rename(const std::string& to) const {
    return {
        fmt::format("RENAME TABLE IF EXISTS {} TO {}{}", table_, target_.table(to), target_.on_cluster())};
  }

  Statement table_guard(std::string_view condition, std::string_view catalog, std::string_view table_column,
                        std::string_view problem) const {
    return guard(condition,
                 fmt::format(" FROM system.{} WHERE database = {} AND {} = {}", catalog,
                             sql::text(target_.database), table_column, sql::text(entry_.table)),
                 fmt::format("the table {}", problem),
                 "Rename or drop it, or give another --target-database.");
  }

  const Target& target_;
  const Manifest& manifest_;
  const Entry& entry_;
  const std::string table_;
};

}  // namespace

Statement guard(std::string_view condition, std::string_view rest, std::string problem, std::string remedy) {
  return {.sql = fmt::format("SELECT throwIf({}, {}){} FORMAT Null", condition, sql::text(problem), rest),
          .changes_something = false,
          .problem = std::move(problem),
          .remedy = std::move(remedy)};
}

std::string Target::table(std::string_view name) const { return sql::name(database) + "." + sql::name(name); }

std::string Target::on_cluster() const { return cluster.empty() ? "" : " ON CLUSTER " + sql::name(cluster); }

std::string Target::engine(std::string_view arguments) const {
  return fmt::format("ENGINE = {}ReplacingMergeTree({})", cluster.empty() ? "" : "Replicated", arguments);
}

std::string Target::create_database() const {
  return fmt::format("CREATE DATABASE IF NOT EXISTS {}{}", sql::name(database), on_cluster());
}

std::vector<Statement> Target::catch_up(std::string_view name) const {
  if (cluster.empty()) return {};
  return {{.sql = "SYSTEM SYNC REPLICA " + table(name), .changes_something = false}};
}

std::string Target::query_id(std::string_view export_id, std::size_t connection) const {
  return fmt::format("walsift-{}-{:08x}-{}", export_id, crc32c(to_bytes(database)), connection);
}

std::string Target::definition(std::string_view name, const Layout& layout, std::string_view comment) const {
  std::string columns;
  bool nullable_key = false;
  for (const Field& field : layout.all_fields()) {
    columns += fmt::format("  {} {},\n", sql::name(field.name), clickhouse_type(field.type));
    nullable_key |= field.type.nullable && layout.is_key(field);
  }
  return fmt::format(
      "{}{} (\n{}  `_version` UInt128 MATERIALIZED bitShiftLeft(toUInt128(_lsn), 64) + _seq\n) {}\n"
      "ORDER BY ({})\nSETTINGS {}{}\nCOMMENT {}",
      table(name), on_cluster(), columns, engine("_version, _is_deleted"), key_columns(layout), kDurable,
      nullable_key ? ", allow_nullable_key = 1" : "", sql::text(comment));
}

std::string owner_comment(const SourceIdentity& source, Oid table) {
  return fmt::format("{}table {} of database {} in cluster {}.", kOwnerPrefix, raw(table),
                     raw(source.database), source.system_id);
}

void check_loadable(const Manifest& manifest) {
  if (manifest.settings.format == "native") return;
  throw UsageError(
      fmt::format("the export has {} files, and only native ones can be loaded", manifest.settings.format),
      "Export into another folder with --format native, or use `walsift replay`.");
}

std::vector<Statement> step_statements(const Target& target, const Manifest& manifest, const Entry& step) {
  return std::visit(StepTranslator(target, manifest, step), step.action);
}

}  // namespace walsift
