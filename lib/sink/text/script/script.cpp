#include "sink/text/script/script.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/human.h"
#include "base/option_names.h"
#include "pg/time.h"
#include "rows/filter/table_entry.h"
#include "sink/text/ddl_text.h"
#include "sink/text/printer.h"
#include "sink/text/script/routines.h"

namespace walsift {
namespace {

constexpr std::size_t kListedCommits = 10;
constexpr Oid kOidType{26};

// In the order of OnConflict.
constexpr std::array<std::string_view, 3> kConflictEffects{
    "it lists them all, and changes nothing",
    "it leaves out those rows and the ones that depend on them, and lists them",
    "it writes over later values, but changes nothing if a constraint would break"};

constexpr std::string_view kPrivileges = R"(--
-- Run it with `psql -f`, as a superuser or as a role that has all of these. It names those that are missing.
--   SET on the parameter session_replication_role (which can be granted from PostgreSQL 15 on)
--   TEMPORARY on the database, and USAGE on the language plpgsql and on the schemas of the tables and their types
--   SELECT, INSERT, UPDATE and DELETE on the tables that it changes
--   SELECT and, to lock them, UPDATE or DELETE on the tables that a foreign key ties to those
--   SELECT and UPDATE on the sequences of their columns
--   BYPASSRLS, if row security applies to the role in any of these tables
--   EXECUTE on pg_read_file(text), to redo a TRUNCATE on another timeline
)";

ChangeCounts count_of(Op op) {
  return {.inserted = op == Op::kInsert || op == Op::kReload ? 1U : 0U,
          .updated = op == Op::kUpdate ? 1U : 0U,
          .deleted = op == Op::kDelete ? 1U : 0U,
          .truncated = op == Op::kTruncate ? 1U : 0U};
}

[[noreturn]] void refuse_loss(const Change& change, std::string_view verb) {
  throw Error(
      fmt::format("{} was {}, and the WAL does not hold the rows that it had", change.table->qualified_name(),
                  verb),
      worded(
          "An earlier backup does: `walsift extract ARCHIVE <base-backup> BACKUP <before> {} <table> {} "
          "<into> rescue` brings them back. Leave this change out of the script with <xid>, <table> or <op>.",
          raw(change.commit.xid), entry_word(change.table->schema, change.table->name)));
}

// A script finds rows by their key, and an undo holds whole rows.
void refuse_excluded_columns(const Table& table, bool undo) {
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    if (!table.excludes(table.columns[i]) || (!undo && std::ranges::count(table.key, i) == 0)) continue;
    throw UsageError(
        fmt::format("{}.{} is excluded, but {}", table.qualified_name(), table.columns[i].name,
                    undo ? "an undo must put back whole rows" : "a script finds the rows by that key"),
        worded("Leave out the table with <exclude-table>, or do without that <exclude-column>."));
  }
}

bool changes_other_columns(const FoldedTable::Step& step) {
  if (!step.has_before || !step.has_after || step.set_columns.size() == step.after.size()) return false;
  for (std::size_t i = 0; i < step.after.size(); ++i) {
    if (!step.change.table->columns[i].generated && !std::ranges::binary_search(step.set_columns, i) &&
        !is_unchanged(step.before[i], step.after[i]))
      return true;
  }
  return false;
}

}  // namespace

ScriptSink::ScriptSink(ChangeChoice choice, ScriptOptions options)
    : choice_(std::move(choice)),
      options_(options),
      filtered_(choice_.filter, options.undo ? Crossings::kAsUpdates : Crossings::kForACopy) {}

void ScriptSink::consume(std::shared_ptr<const ChangeBatch> batch) {
  for (const Change& change : batch->changes) {
    try {
      take(*batch, change);
    } catch (Error& error) {
      error.locate("at " + change.lsn.text());
      throw;
    }
  }
  for (Target* const target : std::exchange(in_batch_, {})) target->version = nullptr;
}

// A script also looks at the columns that it leaves out, and one that watches at the rows too.
bool ScriptSink::misses_unknowns(const ChangeBatch& batch, const Change& change) {
  return watches() || (choice_.has_transaction(change) &&
                       filtered_.misses_unknowns(batch, change, choice_.ops, /*whole_rows=*/true));
}

void ScriptSink::take(const ChangeBatch& batch, const Change& change) {
  if (change.commit.lsn != transaction_) begin_transaction(change.commit);
  if (change.op == Op::kDdl && change.notice->after) {
    if (const auto known = targets_.find(change.table->oid); known != targets_.end())
      known->second.folded.note_defaults(*change.table, change.notice->action == DdlAction::kRewrite);
  }
  if (!choice_.has_transaction(change)) {
    watch(batch, change);
    return;
  }
  if (change.op == Op::kGap)
    throw Error("the script would be incomplete: " + change.notice->reason, change.notice->remedy);
  selected_.insert(change.table->oid);
  const FilteredRow* const row = filtered_.read(batch, change);
  if (row != nullptr && choice_.has_op(row->op)) {
    if (commits_.empty() || commits_.back().lsn != change.commit.lsn) commits_.push_back(change.commit);
    note_transaction(change.commit.xid);
    take_chosen(change, *row);
  } else if (change.op != Op::kDdl) {
    passed_over_[change.table->qualified_name()] += count_of(change.op);
    watch(batch, change);
  }
}

std::set<Oid> ScriptSink::tables_to_watch() const {
  std::set<Oid> tables;
  for (const auto& [oid, target] : targets_) {
    if (watches() && target.folded.needs_watching()) tables.insert(oid);
  }
  return tables;
}

void ScriptSink::watch(const ChangeBatch& batch, const Change& change) {
  if (!watches() || (change.op != Op::kInsert && !change.has_before())) return;
  const auto known = targets_.find(change.table->oid);
  if (known == targets_.end() || !known->second.folded.needs_watching()) return;
  const std::span<const Value> none;
  known->second.folded.watch(change, change.has_before() ? unfiltered_.before(batch, change) : none,
                             change.has_after() ? unfiltered_.after(batch, change) : none);
}

void ScriptSink::begin_transaction(const Commit& commit) {
  end_transaction();
  transaction_ = commit.lsn;
  if (!options_.undo) note_transaction(commit.xid);
}

bool ScriptSink::may_name_large_objects() const {
  return std::ranges::any_of(targets_, [](const auto& entry) {
    return std::ranges::any_of(entry.second.folded.table().columns, [](const Column& column) {
      return (column.type->element ? *column.type->element : *column.type).base_oid == kOidType;
    });
  });
}

bool ScriptSink::empties_a_table() const {
  return std::ranges::any_of(targets_, [](const auto& entry) { return entry.second.generation > 0; });
}

void ScriptSink::note_transaction(Xid xid) {
  if (xid != Xid{} && (!horizon_.xid || precedes(xid, *horizon_.xid))) horizon_.xid = xid;
}

void ScriptSink::set_horizon(Timeline timeline, Lsn lsn) {
  horizon_.timeline = timeline;
  horizon_.lsn = lsn;
}

void ScriptSink::end_transaction() {
  if (refusal_) throw Error(*refusal_);
  if (!commits_.empty() && commits_.back().lsn == transaction_) {
    for (const auto& [name, counts] : passed_over_) left_out_[name] += counts;
  }
  passed_over_.clear();
  last_deleted_.clear();
}

void ScriptSink::leave_out(Oid table, const std::string& name, const ChangeCounts& counts) {
  if (!selected_.contains(table) && !counts.empty()) left_out_[name] += counts;
}

void ScriptSink::take_chosen(const Change& change, const FilteredRow& row) {
  if (change.table->kind == 'm') {
    chosen_.warn(fmt::format("left out {}: refresh this materialized view afterwards",
                             change.table->qualified_name()));
  } else if (change.op == Op::kDdl) {
    take_ddl(change);
  } else if (change.op == Op::kTruncate) {
    take_truncate(change);
  } else if (!refusal_) {
    take_row(change, row);
  }
}

void ScriptSink::take_ddl(const Change& change) {
  const Notice& notice = *change.notice;
  const bool rewrite = notice.action == DdlAction::kRewrite;
  if (options_.undo && (rewrite || !notice.after)) refuse_loss(change, rewrite ? "rewritten" : "dropped");
  const std::string what = fmt::format("{} {} {}", action_name(notice.action), change.table->qualified_name(),
                                       describe_ddl(notice));
  if (rewrite || !notice.after || (notice.before && !keeps_names_and_types(*notice.before, *notice.after))) {
    if (refusal_) return;
    refusal_.emplace("at " + change.lsn.text(),
                     "no one script suits the table both before and after this schema change: " + what,
                     worded("Split the range at {}, or get the rows alone with <op> insert,update,delete.",
                            change.commit.lsn.text()));
  }
  schema_changes_.push_back(what);
  chosen_.warn("the script leaves out schema changes; its head names them");
}

void ScriptSink::take_truncate(const Change& change) {
  if (options_.undo) refuse_loss(change, "truncated");
  Target& target = target_of(*change.table);
  target.folded.clear();
  target.folded.adopt(*change.table, choice_.filter.plan(*change.table).columns);
  target.version = nullptr;
  ++target.generation;
}

ScriptSink::Target& ScriptSink::target_of(const Table& table) {
  return targets_.try_emplace(table.oid, spill_).first->second;
}

// For an undo, a column list counts only where the row keeps its key.
void ScriptSink::take_row(const Change& change, const FilteredRow& row) {
  const Table& table = *change.table;
  if (options_.undo && change.op == Op::kReload) refuse_loss(change, "rewritten");
  Target& target = target_of(table);
  if (target.version != &table) {
    refuse_excluded_columns(table, options_.undo);
    target.all_columns.resize(table.columns.size());
    std::iota(target.all_columns.begin(), target.all_columns.end(), 0);
    target.folded.adopt(table, options_.undo ? target.all_columns : row.columns);
    target.version = &table;
    in_batch_.push_back(&target);
  }
  FoldedTable::Step step{change, row.has_before(), row.has_after(), row.before, row.after, row.columns};
  if (options_.undo && change.op == Op::kUpdate) {
    const auto stays = [&](std::size_t i) { return is_unchanged(step.before[i], step.after[i]); };
    if (!target.folded.has_key() || !std::ranges::all_of(table.key, stays))
      step.set_columns = target.all_columns;
  }
  if (changes_other_columns(step)) ++passed_over_[table.qualified_name()].narrowed;
  const std::size_t index = target.folded.add(step);
  if (table.parent) tie_moved_row(change, {&target, target.generation, index});
  ++chosen_.rows;
}

void ScriptSink::tie_moved_row(const Change& change, RowName row) {
  RowName& slot = last_deleted_[change.table->root().oid];
  const RowName deleted = std::exchange(slot, change.op == Op::kDelete ? row : RowName{});
  if (change.op != Op::kInsert || deleted.target == nullptr || deleted.target == row.target ||
      deleted.generation != deleted.target->generation)
    return;
  ties_.emplace_back(deleted, row);
  row.target->folded.continue_row(row.index, deleted.target->folded, deleted.index);
}

std::string ScriptSink::head(const std::vector<std::pair<Target*, ScriptTable>>& tables) const {
  std::string text =
      fmt::format("-- This script {} {} in database {}:\n", options_.undo ? "undoes" : "redoes",
                  count_text(chosen_.rows, "change"), printable(source_.database_name));
  const auto add = [&text](const std::string& line) { text += "--   " + printable(line) + "\n"; };
  for (const Commit& commit : commits_ | std::views::take(kListedCommits)) {
    add(commit.xid == Xid{} ? "the initial load"
                            : fmt::format("xid {}, committed at {}, {}", raw(commit.xid), commit.lsn.text(),
                                          timestamp_text(commit.time)));
  }
  if (commits_.size() > kListedCommits) {
    add(fmt::format("and {} more, up to {}, {}", count_text(commits_.size() - kListedCommits),
                    commits_.back().lsn.text(), timestamp_text(commits_.back().time)));
  }
  text += tables.empty() ? "-- It changes no row.\n" : "-- The rows that it changes:\n";
  for (const auto& [target, table] : tables)
    add(table.table().qualified_name() + ": " + table.effect().text());
  if (!left_out_.empty() || !schema_changes_.empty())
    text += "-- What it leaves out of these transactions:\n";
  for (const auto& [name, counts] : left_out_) add(name + ": " + counts.text());
  for (const std::string& change : schema_changes_) add(change);
  if (tables.empty()) return text;
  const auto mode = static_cast<std::size_t>(options_.on_conflict);
  return text + worded("-- If there are conflicts, {} (<on-conflict> {}).\n{}", kConflictEffects.at(mode),
                       kOnConflictNames.at(mode), kPrivileges);
}

void ScriptSink::write_ties(File& out) const {
  if (ties_.empty()) return;
  std::string text = "\n-- Rows that moved between partitions.\nCOPY pg_temp.walsift_ties FROM stdin;\n";
  for (const auto& [from, to] : ties_) {
    if (from.generation == from.target->generation && to.generation == to.target->generation)
      text += fmt::format("{}\t{}\n", from.target->first_row + from.index, to.target->first_row + to.index);
  }
  out.write(to_bytes(text + "\\.\n"));
}

void ScriptSink::write_replaced_rows(File& out) const {
  std::string numbers;
  for (const auto& [oid, target] : targets_) {
    for (std::size_t index = 0; index < target.folded.size(); ++index) {
      if (target.folded.is_replaced(index)) numbers += fmt::format("{}\n", target.first_row + index);
    }
  }
  if (numbers.empty()) return;
  out.write(
      to_bytes("\n-- Rows whose key the later WAL gives to another row.\n"
               "COPY pg_temp.walsift_replaced FROM stdin;\n" +
               numbers + "\\.\n"));
}

void ScriptSink::write(File& out, DecodeSummary& summary) {
  end_transaction();
  std::set<Xid> found;
  for (const Commit& commit : commits_) {
    if (choice_.xids.contains(commit.xid)) found.insert(commit.xid);
  }
  choice_.require_xids(found);

  std::vector<std::pair<Target*, ScriptTable>> tables;
  std::size_t next_row = 1;
  summary.rows_with_unknowns = 0;
  for (auto& [oid, target] : targets_) {
    target.first_row = std::exchange(next_row, next_row + target.folded.size());
    ScriptTable table(target.folded, target.generation > 0, options_);
    summary.rows_with_unknowns += table.unchecked_rows();
    if (!table.empty()) tables.emplace_back(&target, std::move(table));
  }
  if (!commits_.empty()) out.write(to_bytes(head(tables)));
  if (!tables.empty()) {
    out.write(to_bytes(script_opening(source_, horizon_)));
    for (std::size_t i = 0; i < tables.size(); ++i)
      tables[i].second.write(i + 1, tables[i].first->first_row, out);
    write_ties(out);
    write_replaced_rows(out);
    out.write(to_bytes(script_closing(options_)));
  }

  summary.rows = chosen_.rows;
  summary.gaps = 0;
  summary.transactions = static_cast<std::uint64_t>(
      std::ranges::count_if(commits_, [](const Commit& commit) { return commit.xid != Xid{}; }));
  for (const std::string& warning : chosen_.warnings) summary.warn(warning);
  for (const auto& [name, counts] : left_out_)
    summary.warn(fmt::format("left out of the chosen transactions: {}: {}", name, counts.text()));
}

}  // namespace walsift
