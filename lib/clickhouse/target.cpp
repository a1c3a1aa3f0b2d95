#include "clickhouse/target.h"

#include <fmt/core.h>

#include "clickhouse/alter.h"
#include "clickhouse/sql.h"
#include "native/native.h"

namespace walsift {
namespace {

std::string key_columns(const Layout& layout) {
  if (layout.key.empty()) return "_rel, _tid";
  return sql::list(layout.key, [&](std::size_t index) { return sql::name(layout.columns[index].name); });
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
        guard(fmt::format("countIf(NOT startsWith(comment, {})) > 0", sql::text(owner)), "tables", "name",
              "exists, and walsift did not make it from this source table");
    const std::string definition = target_.definition(entry_.table, step.layout, owner);
    if (step.replaces) return {is_ours, {"CREATE OR REPLACE TABLE " + definition}};

    const std::string columns = sql::list(step.layout.all_fields(), [](const Field& field) {
      return fmt::format("({}, {})", sql::text(field.name), sql::text(clickhouse_type(field.type)));
    });
    return {is_ours,
            {"CREATE TABLE IF NOT EXISTS " + definition},
            guard(fmt::format("NOT hasAll(groupArray((name, type)), [{}])", columns), "columns", "table",
                  "exists with other columns than this export begins with")};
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
    return {{fmt::format("INSERT INTO {} ({})\nSELECT {}\nFROM {} FINAL WHERE {}", table_, column_names(fields),
                         values, target_.table(step.from), sql::in_relations(step.relations))}};
  }

  std::vector<Statement> operator()(const MarkStep& /*step*/) const {
    return {{fmt::format("ALTER TABLE {} ADD COLUMN IF NOT EXISTS _unknown Array(String) AFTER _exact", table_)}};
  }

 private:
  Statement rename(const std::string& to) const {
    return {fmt::format("RENAME TABLE IF EXISTS {} TO {}{}", table_, target_.table(to), target_.on_cluster())};
  }

  Statement guard(std::string_view fails_if, std::string_view catalog, std::string_view table_column,
                  std::string_view problem) const {
    const std::string message = fmt::format("the table {} {}", table_, problem);
    return {.sql = fmt::format("SELECT throwIf({}, {}) FROM system.{} WHERE database = {} AND {} = {}", fails_if,
                               sql::text(message), catalog, sql::text(target_.database), table_column,
                               sql::text(entry_.table)),
            .is_guard = true};
  }

  const Target& target_;
  const Manifest& manifest_;
  const Entry& entry_;
  const std::string table_;
};

}  // namespace

std::string Target::table(std::string_view name) const { return sql::name(database) + "." + sql::name(name); }

std::string Target::on_cluster() const { return cluster.empty() ? "" : " ON CLUSTER " + sql::name(cluster); }

std::string Target::engine(std::string_view arguments) const {
  return fmt::format("ENGINE = {}ReplacingMergeTree({})", cluster.empty() ? "" : "Replicated", arguments);
}

// Inserts are synced, or a power cut could take rows that the ledger has already counted.
std::string Target::definition(std::string_view name, const Layout& layout, std::string_view comment) const {
  std::string columns;
  bool nullable_key = false;
  for (const Field& field : layout.all_fields()) {
    columns += fmt::format("  {} {},\n", sql::name(field.name), clickhouse_type(field.type));
    nullable_key |= field.type.nullable && layout.is_key(field);
  }
  return fmt::format(
      "{}{} (\n{}  `_version` UInt128 MATERIALIZED bitShiftLeft(toUInt128(_lsn), 64) + _seq\n) {}\n"
      "ORDER BY ({})\nSETTINGS fsync_after_insert = 1, fsync_part_directory = 1{}\nCOMMENT {}",
      table(name), on_cluster(), columns, engine("_version, _is_deleted"), key_columns(layout),
      nullable_key ? ", allow_nullable_key = 1" : "", sql::text(comment));
}

std::string owner_comment(const SourceIdentity& source, Oid table) {
  return fmt::format("walsift: table {} of database {} in cluster {}.", raw(table), raw(source.database),
                     source.system_id);
}

std::vector<Statement> step_statements(const Target& target, const Manifest& manifest, const Entry& step) {
  return std::visit(StepTranslator(target, manifest, step), step.action);
}

}  // namespace walsift
