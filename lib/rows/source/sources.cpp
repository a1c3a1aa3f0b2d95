#include "rows/source/sources.h"

#include <fmt/core.h>

#include <filesystem>

#include "catalog/source/monetary.h"
#include "catalog/type_builder.h"
#include "rows/source/snapshot_source.h"

namespace walsift {
namespace {

// Calls `visit` with the table, its file and its TOAST file, if any.
void for_each_selected_table(const Schema& schema, auto&& visit) {
  for (const KnownTable& known : schema.all()) {
    if (!known.selected || !known.table->logged || known.table->kind == 'p') continue;
    visit(known.table, schema.catalog().find<ClassRow>(known.table->oid)->file(),
          toast_file_of(schema.catalog(), known.table->oid));
  }
}

void for_each_row(DatabaseState& state, const Table& table, LocalFile file,
                  const DatabaseState::TupleVisitor& visit) {
  if (const Lsn made = state.made_unlogged(file); made != Lsn{}) {
    throw Error(
        "at " + made.text(),
        fmt::format("{} was made or rewritten after the backup, while wal_level was minimal, so the WAL "
                    "does not hold its rows",
                    table.qualified_name()),
        "Use a base backup from after wal_level was raised again, or leave the table out.");
  }
  state.for_each_row(file, visit);
}

}  // namespace

const Snapshot& Sources::snapshot() {
  if (snapshot_) return *snapshot_;
  Snapshot snapshot = load_snapshot(options_);
  const DatabaseInfo& database = snapshot.catalog.database;
  check_same_cluster(snapshot.catalog, snapshot_origin(options_), wal_.archive);
  if (const std::string name = to_utf8(*find_encoding(database.encoding), database.name);
      !options_.database.empty() && options_.database != name) {
    throw UsageError(fmt::format("the snapshot is of database \"{}\", not \"{}\"", name, options_.database),
                     "Take a snapshot of that database, or leave out --dbname.");
  }
  return snapshot_.emplace(std::move(snapshot));
}

const BaseBackup& Sources::backup() {
  if (!has_backup()) throw UsageError("an initial load needs the tables' rows", "Add --base-backup PATH.");
  if (backup_ && choice_.is_outdated()) {
    database_ = {};
    backup_.reset();
    imported_.clear();
  }
  if (!backup_) backup_.emplace(choice_.open(), &wal_.archive, wal_.pool, wal_.memory);
  if (backup_->lies_on(wal_.lineage)) return *backup_;
  throw Error(
      fmt::format(
          "the backup \"{}\" ends at {} on timeline {}, which is no part of the history of timeline {}",
          backup_->files().path(), backup_->end().text(), backup_->timeline(), wal_.lineage.tip()),
      fmt::format("Use another backup, or pass --timeline {}.", backup_->timeline()));
}

BackupDatabase& Sources::database(Oid oid) {
  backup();
  if (database_.state) return database_;
  if (oid == Oid{} && options_.has_snapshot()) oid = snapshot().catalog.placement.database;
  return database_ = open_database(backup(), oid == Oid{} ? options_.database : "", oid);
}

FullXid Sources::near_xid() {
  if (builds_on_backup()) return backup().checkpoint().next_xid;
  return snapshot().moment.xids.value_or(XidSnapshot{}).xmax;
}

Landmarks Sources::landmarks(bool needs_sources) {
  Landmarks marks;
  if (needs_sources && builds_on_backup()) {
    marks.push_back({"the base backup", backup().timeline(), backup().end()});
  } else if (options_.backups.paths.size() == 1) {
    if (const auto start = peek_backup_start(options_.backups.paths.front())) marks.push_back(*start);
  }
  std::error_code gone;
  if (needs_sources ? options_.has_snapshot()
                    : std::filesystem::is_regular_file(options_.snapshot_path, gone)) {
    marks.push_back(Landmark::of(snapshot().moment, !options_.dsn.empty()));
  }
  if (!needs_sources) close();
  return marks;
}

// One source may know lc_monetary where the other does not.
void Sources::settle_money(Catalog& catalog) {
  MoneyFormat& money = catalog.database.money;
  if (options_.money) money = *options_.money;
  try {
    if (!money.digits && options_.has_snapshot()) money = snapshot().catalog.database.money;
    if (!money.digits && has_backup()) money = database(catalog.placement.database).info.money;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a source may be gone, and money is then declared
  }
  money.dollars = money.dollars || options_.money_as_in_c;
}

void Sources::settle_saved_money(Catalog& catalog, DecodeSummary& summary) {
  const MoneyFormat saved = catalog.database.money;
  if (!options_.money && (saved.digits || !uses_money(catalog))) return;
  settle_money(catalog);
  close();
  store_printed_defaults(catalog);
  const MoneyFormat now = catalog.database.money;
  if (now.digits && (saved.digits ? saved != now : !now.dollars) && uses_money(catalog)) {
    summary.warn(
        "money is now spelt by another lc_monetary than in the rows that were exported before; --reload puts "
        "their tables right");
  }
}

RolledCatalog Sources::catalog_at(Lsn lsn) {
  RolledCatalog rolled = roll_best_catalog(lsn);
  settle_money(rolled.catalog);
  return rolled;
}

RolledCatalog Sources::roll_best_catalog(Lsn lsn) {
  std::optional<RolledCatalog> from_snapshot;
  if (options_.has_snapshot()) {
    from_snapshot = roll_catalog(snapshot(), wal_, lsn);
    if (!from_snapshot->doubt || !has_backup()) return std::move(*from_snapshot);
  }
  RolledCatalog from_backup =
      roll_catalog(read_catalog(backup(), database(), backup().timeline()), wal_, lsn);
  return from_snapshot && from_backup.doubt ? std::move(*from_snapshot) : std::move(from_backup);
}

RolledCatalog Sources::prepare_load(Lsn lsn) {
  if (lsn < backup().end()) {
    throw UsageError(fmt::format("an initial load cannot start at {}, before the backup's end at {}",
                                 lsn.text(), backup().end().text()),
                     "Leave out --start and --since, or use an earlier backup.");
  }
  database().state->advance(wal_, lsn);
  Catalog catalog = read_catalog(backup(), database(), wal_.lineage.timeline_at(lsn)).catalog;
  settle_money(catalog);
  return {std::move(catalog)};
}

void Sources::load(const Schema& schema, Emitter& emitter) {
  DatabaseState& state = *database().state;
  PendingChange row{.lsn = {state.position().value - 1}, .kind = PendingChange::Kind::kInsert};
  emitter.begin({.lsn = row.lsn});
  for_each_selected_table(schema,
                          [&](const std::shared_ptr<const Table>& table, LocalFile file, LocalFile toast) {
                            for_each_row(state, *table, file, [&](Tid tid, DiskTuple tuple) {
                              row.new_tid = tid;
                              row.after = tuple.logged();
                              emitter.row(Op::kReload, table, toast, row);
                            });
                          });
  emitter.end();
}

bool Sources::import_toast(const Schema& schema, LocalFile file, RowValues& values, Lsn lsn,
                           FullXid horizon) {
  if (file == LocalFile{} || !imported_.insert({file, horizon != kMaxFullXid}).second) return false;
  const Shelf shelf =
      values.role(schema, file) == FileRole::kLastingToast ? Shelf::kLasting : Shelf::kPassing;
  DatabaseState& state = *database(schema.catalog().placement.database).state;
  state.for_each_chunk_at_start(file, [&](Tid, DiskTuple tuple) {
    if (horizon != kMaxFullXid && !precedes(tuple.xmin(), narrow(horizon))) return;
    if (state.position() <= lsn && state.is_deleted(tuple)) return;
    if (const auto chunk = parse_toast_chunk(tuple.logged()))
      values.store().put_if_absent(file, *chunk, shelf);
  });
  return true;
}

bool Sources::import_lasting_toast(const Schema& schema, RowValues& values, Lsn lsn) {
  bool any = false;
  for_each_selected_table(schema, [&](const auto& /*table*/, LocalFile /*file*/, LocalFile toast) {
    if (values.role(schema, toast) == FileRole::kLastingToast)
      any |= import_toast(schema, toast, values, lsn);
  });
  return any;
}

void Sources::keep_chosen_values(const Schema& schema, RowValues& values, Lsn lsn) {
  for_each_selected_table(schema, [&](const auto& table, LocalFile file, LocalFile toast) {
    if (toast == LocalFile{} || !values.may_have_values(schema, toast)) return;
    DatabaseState& state = *database(schema.catalog().placement.database).state;
    // All that such a table would gain is to know its values' columns, which is not worth a replay.
    if (lsn > state.position() && values.role(schema, toast) == FileRole::kLastingToast) return;
    state.advance(wal_, lsn);
    if (state.made_unlogged(file) != Lsn{}) return;
    state.for_each_row(file, [&](Tid, DiskTuple tuple) {
      if (!values.keep(table, toast, tuple.logged()) && import_toast(schema, toast, values, lsn))
        values.keep(table, toast, tuple.logged());
    });
  });
}

void Sources::close() {
  snapshot_.reset();
  database_ = {};
}

}  // namespace walsift
