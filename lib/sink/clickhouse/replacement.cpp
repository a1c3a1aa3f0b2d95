#include "sink/clickhouse/replacement.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/option_names.h"
#include "sink/clickhouse/sql.h"

namespace walsift {

std::string StepContext::stamp(std::string_view deed, std::uint64_t number) const {
  return fmt::format("{} entry {}{}{}.", deed, number, kHolderLabel, manifest.id);
}

bool StepContext::may_replace(const TableDefinition& live) const {
  return live.owner.ends_with(source_words(manifest.source) + ".") ||
         (target.takes_over && !live.owner.empty());
}

void StepContext::check_continues(const TableDefinition& live) const {
  if (entry.follows_refill() && !has_draft && live.awaits_draft) {
    throw Error(target.table(entry.table),
                fmt::format("{}, in which it was being filled again, is gone", draft()),
                worded("Bring that table back and run again, or begin a new export with <initial-load>."));
  }
  if (live.holder.empty() || live.holder == manifest.id || std::holds_alternative<CreateStep>(entry.action))
    return;
  throw Error(
      target.table(entry.table),
      fmt::format("another export, with the id {}, has taken the table over", live.holder),
      worded("Go on with that export's folder, load this one into another <target-database>, or begin a new "
             "export with <initial-load>."));
}

std::string copy_statement(const Target& target, const std::string& to,
                           const std::vector<std::string>& columns, const std::vector<std::string>& values,
                           std::string_view rows) {
  return fmt::format("INSERT INTO {} ({}) SETTINGS insert_allow_materialized_columns = 1\nSELECT {}\nFROM {}",
                     target.table(to), sql::list(columns, sql::name), sql::list(values, std::identity()),
                     rows);
}

Statement with_remedy(Statement create, const TableDefinition& defined) {
  if (has_additions(defined)) {
    create.problem = "the table cannot be made anew with all that was added to it in ClickHouse";
    create.remedy = "Change or remove there what does not suit the source's new columns, and run again.";
    if (!defined.designed.empty()) create.remedy += worded(" Or the fault is in its design in <config>.");
  } else if (!defined.designed.empty()) {
    create.problem = "the table cannot be made in its design";
    create.remedy = worded("Mend that in <config>, and run the export again.");
  }
  return create;
}

Replacement::Replacement(const StepContext& context)
    : target_(context.target), spare_(aside_name(kSparePrefix, context.entry)) {}

void Replacement::create(const std::string& name, const TableDefinition& defined) {
  add(with_remedy({"CREATE OR REPLACE TABLE " + target_.definition(name, defined)}, defined));
}

void Replacement::copy(const std::string& to, const std::vector<std::string>& columns,
                       const std::string& from, const std::vector<std::string>& values,
                       std::string_view rest) {
  for (Statement& statement : target_.catch_up(from)) add(std::move(statement));
  add({copy_statement(target_, to, columns, values, target_.table(from).append(rest))});
}

// With `final = 1` in the account's profile, the markers would stay behind.
void Replacement::copy(const std::string& to, const TableDefinition& defined, const std::string& from,
                       const TableDefinition& source, std::string_view rest) {
  const std::vector<std::string> stored = stored_additions(defined);
  std::vector<std::string> columns, values;
  for (const TableDefinition::Column& column : defined.columns) {
    if (is_computed(column.name) || source.find(column.name) == nullptr) continue;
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

void Replacement::begin_draft(const StepContext& context, TableDefinition draft, TableDefinition live) {
  draft.stamp = context.stamp("Begun by");
  create(context.draft(), draft);
  if (live.holder.empty()) live.stamp.clear();  // the first release's does not say who holds the table
  live.awaits_draft = true;
  write_note(context.entry.table, live);
}

void Replacement::require_unchanged(const std::string& name, const TableDefinition& read) {
  if (read.checksum.empty()) return;
  add(guard(fmt::format("toString(cityHash64(create_table_query)) != {}", sql::text(read.checksum)),
            target_.from_tables(name), "the table was altered meanwhile", ""));
}

// A cluster queues statements, so one that timed out and was sent again may run twice. The queue keeps its
// order, so after one more statement the name tells whether the tables were exchanged back.
void Replacement::exchange(const std::string& aside, const std::string& name,
                           const TableDefinition& defined) {
  const auto await_replicas = [this](const std::string& table) {
    if (target_.cluster.empty()) return;
    add({.sql = fmt::format("SYSTEM SYNC REPLICA{} {}", target_.on_cluster(), target_.table(table)),
         .changes_something = false});
  };
  await_replicas(aside);  // or their readers would see it half full
  add({fmt::format("EXCHANGE TABLES {} AND {}{}", target_.table(aside), target_.table(name),
                   target_.on_cluster()),
       fmt::format("SELECT count(){} AND comment = {} FORMAT TabSeparated", target_.from_columns(name),
                   sql::text(defined.note()))});
  await_replicas(name);
  add(guard(fmt::format("countIf(comment = {}) = 0", sql::text(defined.note())), target_.from_columns(name),
            "the tables were exchanged twice", ""));
}

std::string Replacement::put_in_place(const std::string& aside, const TableDefinition& filled,
                                      const std::string& name, const TableDefinition& live,
                                      const TableDefinition& result) {
  const bool is_current = is_same_table(result, filled);
  if (is_current) {
    write_note(aside, result);
  } else {
    create(spare_, result);
    copy(spare_, result, aside, filled);
  }
  require_unchanged(name, live);
  exchange(is_current ? aside : spare_, name, result);
  return is_current ? aside : spare_;
}

void Replacement::feed_views(const std::string& name, const TableDefinition& live, Lsn since) {
  if (live.has_views) copy(name, live, name, live, fmt::format(" WHERE _lsn >= {}", since.value));
}

void Replacement::drop(const std::string& name) {
  add({fmt::format("DROP TABLE IF EXISTS {}{}", target_.table(name), target_.on_cluster())});
}

}  // namespace walsift
