#include "sink/clickhouse/script.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/option_names.h"
#include "base/terminal.h"
#include "sink/clickhouse/sql.h"
#include "sink/clickhouse/steps.h"
#include "sink/columnar/native.h"
#include "sink/export/manifest_reader.h"
#include "sink/export/output_names.h"
#include "sink/export/table_choice.h"

namespace walsift {
namespace {

std::string comment(std::string_view text) { return "-- " + printable(text) + "\n"; }

std::string attention(std::string_view text) { return comment(fmt::format("attention: {}", text)); }

bool may_not_fit(const ColumnType& type) {
  return type.shape == Shape::kArray || type.scalar == Scalar::kDecimal || type.scalar == Scalar::kDate ||
         type.scalar == Scalar::kTimestamp || type.scalar == Scalar::kTimestampTz;
}

std::string column_notes(const Column& column, const Field& field, bool is_key) {
  std::string notes;
  if (field.name != column.name)
    notes += attention(fmt::format("{} is called {} here", column.name, field.name));
  if (const Type* const opaque = find_opaque(*column.type)) {
    notes += attention(
        fmt::format("{} holds values of type {}, which come as hex or as oids", column.name, opaque->name));
  }
  if (column.type->kind == TypeKind::kNumeric && field.type.scalar == Scalar::kText && field.hash.empty()) {
    notes += attention(fmt::format("{} is text, so sums over it need a cast", column.name));
  }
  if (is_key && (field.chosen || may_not_fit(field.type))) {
    notes += attention(fmt::format(
        "if the key column {} gets a value that {} cannot hold, the table is rebuilt without a key",
        column.name, stored_type(field)));
  }
  return notes;
}

// They tell which designs have followed a table through renames.
std::map<Oid, ExportedTable> exported_tables(const std::string& folder) {
  if (folder.empty() || !path_exists(Folder(folder).manifest())) return {};
  return ManifestReader(Folder(folder)).manifest().tables;
}

std::string design_words(const Field& field) {
  return stored_type(field) + (field.hash.empty() ? "" : ", hashed");
}

// What is left of the past depends on what the server holds, and a script cannot ask.
void check_keeps_no_past(const Manifest& manifest) {
  std::set<Oid> keeping;
  for (const Entry& entry : manifest.entries) {
    const auto* const create = std::get_if<CreateStep>(&entry.action);
    const auto* const alter = std::get_if<AlterStep>(&entry.action);
    const bool is_harmless =
        entry.batch() != nullptr || std::holds_alternative<RenameStep>(entry.action) || alter != nullptr;
    const auto* const copy = std::get_if<CopyStep>(&entry.action);
    if ((keeping.contains(entry.oid) && !is_harmless) || (copy != nullptr && !keeping.empty())) {
      throw Error(
          fmt::format("a script cannot keep the past of {} through entry {}", entry.table, entry.number),
          worded("Load it with <url>."));
    }
    if ((create != nullptr && create->layout.design.mode != Mode::kCurrent) ||
        (alter != nullptr && alter->after.design.mode != Mode::kCurrent))
      keeping.insert(entry.oid);
  }
}

std::string describe(const Table& root, const Layout& layout) {
  std::string mapping = comment(root.qualified_name()), notes;
  for (const Field& field : layout.columns) {
    const Column& column = *std::ranges::find(root.columns, field.number, &Column::number);
    mapping += comment(fmt::format("  {:<24} {:<28} -> {}", column.name,
                                   type_name(*column.type, column.typmod), design_words(field)));
    notes += column_notes(column, field, layout.is_key(field));
  }
  if (layout.key.empty()) {
    notes += attention(fmt::format("{}, so rows are known by their address, and VACUUM FULL loads them again",
                                   root.key.empty()      ? "it has no key"
                                   : root.key_deferrable ? "its key is deferrable"
                                                         : "the column list leaves out part of its key"));
  }
  return mapping + notes;
}

}  // namespace

std::string load_script(const Target& target, const Folder& folder, const Manifest& manifest) {
  check_loadable(manifest);
  check_keeps_no_past(manifest);
  std::string script;
  if (manifest.pruned > 0)
    script += attention(worded("<prune> has deleted the first {} entries", manifest.pruned));
  script +=
      "SET mutations_sync = 2, alter_sync = 2, async_insert = 0, max_table_size_to_drop = 0, "
      "max_partitions_per_insert_block = 0;\n" +
      target.create_database() + ";\n";
  for (const Entry& entry : manifest.entries) {
    if (entry.batch() != nullptr) {
      script += fmt::format("INSERT INTO {} FROM INFILE {}{} FORMAT Native;\n", target.table(entry.table),
                            sql::text(std::filesystem::absolute(folder.batch(entry)).string()),
                            entry.is_recent() ? " COMPRESSION 'zstd'" : "");
    }
    const auto finds_nothing = [](const std::string& /*sought*/) { return std::nullopt; };
    const StepPlan plan = plan_step({target, manifest, entry, finds_nothing, finds_nothing,
                                     [&](const std::string& text) { script += attention(text); }});
    for (const Statement& statement : plan.observed) script += statement.sql + ";\n";
    for (const Statement& statement : plan.counted) script += statement.sql + ";\n";
  }
  return script;
}

std::string preview_script(const Target& target, const DecodeStart& start, const ExportOptions& options) {
  const TableChoice choice(options.filter, options.mapping);
  choice.check(start, true);
  const std::map<Oid, ExportedTable> known = exported_tables(options.folder);
  choice.check_designs(start, known);
  std::string script;
  if (!options.decode.initial_load) {
    script += attention(worded("without <initial-load>, the tables get only the rows that change from {} on",
                               start.start.text()));
  }
  script += target.create_database() + ";\n";
  std::set<Oid> seen;
  std::set<std::string> names;
  for (const auto& table : start.selected) {
    const Table& root = table->root();
    if (!table->logged && table->kind != 'p') {
      script += "\n" + attention(table->qualified_name() +
                                 " is left out: it is unlogged, so the WAL lacks its rows");
      continue;
    }
    if (!seen.insert(root.oid).second) continue;
    const ExportedTable record = known.contains(root.oid) ? known.at(root.oid) : ExportedTable{};
    const DesignTies ties = choice.ties(root, record.ties);
    const std::string name = free_name(wanted_name(choice.designs(), ties, root.schema, root.name),
                                       [&](const std::string& wanted) { return names.contains(wanted); });
    for (const Statement& statement : target.make_room(name)) script += "\n" + statement.sql + ";\n";
    names.insert(name);
    const Layout layout = choice.layout(root, choice.as_string(root, record.as_string), ties);
    script += fmt::format(
        "\n{}CREATE TABLE IF NOT EXISTS {};\n", describe(root, layout),
        target.definition(name, TableDefinition::plain(layout, owner_comment(start.identity, root.oid))));
  }
  return script;
}

}  // namespace walsift
