#include "inspect/txns/advice.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/shell_word.h"
#include "base/terminal.h"

namespace walsift {
namespace {

bool loses_rows_of_table(const TableRows& table) {
  return table.name->file->kind != 'm' && table.rows.updated + table.rows.deleted > 0;
}

// Whether `rows --format undo` refuses this DDL. A rewrite that comes with no alteration, as CLUSTER's,
// changes no row.
bool splits_script(const std::vector<Ddl>& ddl) {
  using enum DdlAction;
  return std::ranges::any_of(ddl, [&](const Ddl& step) {
    const auto alters_it = [&](const Ddl& each) {
      return each.action == kAlter && each.relation == step.relation;
    };
    return step.kind == "table" &&
           (step.redefines || step.action == kRename || step.action == kDrop || step.action == kTruncate ||
            (step.action == kRewrite && std::ranges::any_of(ddl, alters_it)));
  });
}

}  // namespace

Advice::Advice(const Source& source, const RelationNames* names, const DdlLog& ddl, UndoRehearsal& rehearsal)
    : lacks_password_(source.lacks_password),
      has_backup_(source.has_backup),
      names_(names),
      ddl_(ddl),
      rehearsal_(rehearsal) {
  for (const std::string& word : source.words) source_ += " " + shell_word(word);
  for (const std::string& word : source.backup_words) backup_source_ += " " + shell_word(word);
  if (!has_backup_) backup_source_ += " --base-backup BACKUP";
}

std::optional<Rescue> Advice::rescue(const Transaction& transaction) const {
  std::optional<Rescue> rescue = plan_rescue(transaction, backup_source_);
  if (rescue && !has_backup_)
    rescue->notes.insert(rescue->notes.begin(), "BACKUP is any base backup from before the transaction");
  return rescue;
}

// A server that only paused there would still hold the transaction's locks.
std::vector<std::string> Advice::recovery_settings(const Transaction& transaction) {
  return {fmt::format("recovery_target_lsn = '{}'", transaction.stop_lsn.text()),
          "recovery_target_inclusive = off",
          fmt::format("recovery_target_timeline = '{}'", transaction.timeline),
          "recovery_target_action = 'promote'", "archive_mode = off"};
}

std::optional<std::string> Advice::undo_command(const Transaction& transaction) const {
  if (!transaction.loses_data() || !undo_obstacle(transaction).empty()) return std::nullopt;
  const Lsn commit = transaction.lsn.value();
  const std::string database =
      names_->spans_databases()
          ? " --dbname " + shell_word(literal_database_pattern(name_to_give(transaction)))
          : "";
  return fmt::format("walsift rows{}{} --format undo --xid {} --start {} --end {}", source_, database,
                     raw(transaction.xid), commit.text(), (commit + 1).text());
}

std::string Advice::undo_obstacle(const Transaction& transaction) const {
  for (const Ddl& step : transaction.ddl) {
    if (step.loses_data && step.file)
      return "It dropped files, as TRUNCATE, DROP and rewrites do. " +
             why_unnamed(*step.file, transaction.lsn.value());
  }
  if (transaction.ddl_loses_data())
    return "WAL does not hold what TRUNCATE, DROP or a rewrite removes, but an earlier backup does.";
  if (transaction.partial) return "It may have begun before this WAL; add earlier segments.";
  for (const TableRows& table : transaction.tables) {
    if (table.name == nullptr) return why_unnamed(table.file, transaction.lsn.value());
  }
  if (std::ranges::none_of(transaction.tables, loses_rows_of_table))
    return "Only REFRESH can change a materialized view: put its tables right, and refresh it again.";
  if (splits_script(transaction.ddl))
    return "It also changed a table's definition, and no one script suits the table before and after that.";
  const Lsn commit = transaction.lsn.value();
  for (const TableRows& table : transaction.tables) {
    if (const std::optional<Lsn> drop = ddl_.dropped_after(table, commit)) {
      return fmt::format("{} was dropped later, at {}, so a script would have no table to mend.",
                         transaction.label(table), drop->text());
    }
  }
  if (const std::string obstacle = database_obstacle(transaction); !obstacle.empty()) return obstacle;
  return rehearsal_.obstacle(commit);
}

// A name is looked up in the source first.
std::string Advice::name_to_give(const Transaction& transaction) const {
  const DatabaseLife& life = names_->database(transaction.database_oid, transaction.lsn.value())->life;
  return life.name_in_source.empty() ? life.name_at(transaction.lsn.value()) : life.name_in_source;
}

std::string Advice::database_obstacle(const Transaction& transaction) const {
  const DatabaseLife& life = names_->database(transaction.database_oid, transaction.lsn.value())->life;
  if (life.dropped != kMaxLsn) {
    return fmt::format("Its database was dropped later, at {}, so a script would have no table to mend.",
                       life.dropped.text());
  }
  if (life.name_in_source.empty() && names_->source_has_database(name_to_give(transaction)))
    return "The source knows another database by its database's name. Use --dsn, or a later base backup.";
  return "";
}

std::vector<std::string> Advice::undo_needs(const Transaction& transaction) const {
  std::vector<std::string> needs;
  if (lacks_password_)
    needs.emplace_back("with the DSN's password in PGPASSWORD or ~/.pgpass, as it is not shown here");
  for (const TableRows& table : transaction.tables) {
    if (const auto change = ddl_.redefined_after(table, transaction.lsn.value())) {
      needs.push_back(fmt::format("the script is for {} as it was before the DDL at {}; take that back first",
                                  transaction.label(table), change->text()));
    }
  }
  return needs;
}

std::string Advice::why_unnamed(const RelFile& file, Lsn lsn) const {
  const auto* const database = names_ != nullptr ? names_->database(file.database, lsn) : nullptr;
  if (database == nullptr || (!database->files && !database->doubt))
    return "To name its tables, walsift needs --dsn, --catalog or --base-backup for its database.";
  const std::optional<Doubt>& doubt = database->doubt;
  if (!doubt) return "The WAL does not show all that it did to the catalog.";
  return fmt::format("The catalog is in doubt, as {}. {}", doubt->cause, doubt->remedy);
}

}  // namespace walsift
