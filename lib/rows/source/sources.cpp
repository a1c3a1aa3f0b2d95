#include "rows/source/sources.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/option_names.h"
#include "catalog/cluster/later_database.h"
#include "catalog/source/monetary.h"
#include "catalog/source/snapshot_head.h"
#include "catalog/type_builder.h"
#include "redo/backup/relation_pages.h"
#include "rows/source/initial_load.h"
#include "rows/source/load_point.h"
#include "rows/source/snapshot_source.h"
#include "storage/io/patience.h"

namespace walsift {

const Snapshot& Sources::snapshot() {
  if (snapshot_) return *snapshot_;
  Snapshot snapshot = load_snapshot(options_);
  const DatabaseInfo& database = snapshot.catalog.database;
  check_same_cluster(snapshot.catalog, snapshot_origin(options_), wal_.archive);
  if (const std::string name = to_utf8(*find_encoding(database.encoding), database.name);
      !options_.database.empty() && options_.database != name) {
    throw UsageError(fmt::format("the snapshot is of database \"{}\", not \"{}\"", name, options_.database),
                     worded("Take a snapshot of that database, or leave out <dbname>."));
  }
  if (goes_by_oid() && snapshot.catalog.placement.database != options_.database_oid) {
    throw Error(fmt::format("on the server, \"{}\" now means another database", options_.database),
                worded("Use <base-backup> in place of <dsn>."));
  }
  return snapshot_.emplace(std::move(snapshot));
}

void Sources::forget_backup() {
  first_chunks_.reset();
  database_.reset();
  databases_.clear();
  pages_.reset();
  shares_pages_ = false;
  imported_.clear();
}

bool Sources::pass_over_backup(const Error& fault) {
  if (dynamic_cast<const Interruption*>(&fault) != nullptr ||
      dynamic_cast<const UsageError*>(&fault) != nullptr)
    return false;
  const auto* const damage = dynamic_cast<const WalError*>(&fault);
  if (damage != nullptr && pages_ && damage->lsn >= pages_->backup().end()) return false;
  if ((!pages_ && shares_pages_) || !choice_.pass_over(fault)) return false;
  forget_backup();
  return true;
}

void Sources::with_sound_backup(const std::function<void()>& read) {
  while (true) {
    try {
      return read();
    } catch (const Error& fault) {
      if (!pass_over_backup(fault)) throw;
    }
  }
}

const BaseBackup& Sources::backup() {
  if (!has_backup())
    throw UsageError("an initial load needs the tables' rows", worded("Add <base-backup> PATH."));
  if (pages_ && choice_.is_outdated(pages_->backup().start())) forget_backup();
  if (!pages_) {
    with_sound_backup(
        [&] { pages_ = open_backup(choice_.open(), &wal_.archive, wal_.pool, wal_.memory, choice_.use()); });
  }
  const BaseBackup& opened = pages_->backup();
  if (opened.lies_on(wal_.lineage)) return opened;
  throw Error(
      fmt::format(
          "the backup \"{}\" ends at {} on timeline {}, which is no part of the history of timeline {}",
          opened.files().path(), opened.end().text(), opened.timeline(), wal_.lineage.tip()),
      worded("Use another backup, or pass <timeline> {}.", opened.timeline()));
}

const std::shared_ptr<PageSource>& Sources::pages() {
  backup();
  return pages_;
}

const std::vector<BackupDatabase>& Sources::databases() {
  backup();
  if (databases_.empty()) databases_ = read_databases(*pages_);
  return databases_;
}

const BackupDatabase& Sources::database() {
  backup();
  if (database_) return *database_;
  const Oid oid = options_.has_snapshot() ? snapshot().catalog.placement.database : options_.database_oid;
  return database_.emplace(find_database(*pages(), databases(), oid == Oid{} ? options_.database : "", oid));
}

// For one that was made after the backup, it is the template whose files were copied, or else null.
const BackupDatabase* Sources::database_in_backup(const Catalog& catalog) {
  const auto found =
      std::ranges::find(databases(), catalog.placement.database_at(backup().start()), &BackupDatabase::oid);
  return found != databases_.end() ? &*found : nullptr;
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
    marks.push_back(snapshot_landmark(needs_sources));
  }
  if (!needs_sources) close();
  return marks;
}

// A file that is no snapshot of this cluster is read whole, for the error.
Landmark Sources::snapshot_landmark(bool needs_snapshot) {
  const auto head = needs_snapshot ? std::nullopt : read_snapshot_head(options_.snapshot_path);
  if (head && head->system_id == wal_.archive.identity().system_id)
    return Landmark::of(CatalogMoment::at(head->timeline, head->latest), false);
  return Landmark::of(snapshot().moment, !options_.dsn.empty());
}

// One source may know lc_monetary where the other does not.
void Sources::settle_money(Catalog& catalog) {
  MoneyFormat& money = catalog.database.money;
  if (options_.money) money = *options_.money;
  if (!money.digits && options_.has_snapshot()) money = snapshot().catalog.database.money;
  if (const BackupDatabase* const stored =
          !money.digits && has_backup() ? database_in_backup(catalog) : nullptr)
    money = stored->info.money;
  money.dollars = money.dollars || options_.money_as_in_c;
}

// An export that goes on needs no source, so they may be gone. Its money values are then declared unknown.
void Sources::settle_saved_money(Catalog& catalog, DecodeSummary& summary) {
  const MoneyFormat saved = catalog.database.money;
  if (!options_.money && (saved.digits || !uses_money(catalog))) return;
  try {
    settle_money(catalog);
  } catch (const Interruption&) {
    throw;
  } catch (const Error& error) {
    summary.warn("the format of money could not be read: " + error.summary());
  }
  close();
  store_printed_defaults(catalog);
  const MoneyFormat now = catalog.database.money;
  if (now.digits && (saved.digits ? saved != now : !now.dollars) && uses_money(catalog)) {
    summary.warn(worded(
        "money is now spelt by another lc_monetary than in the rows that were exported before; <reload> puts "
        "their tables right"));
  }
}

RolledCatalog Sources::catalog_at(Lsn lsn) {
  RolledCatalog rolled = roll_best_catalog(lsn);
  if (goes_by_oid()) rolled.database_events.clear();
  settle_money(rolled.catalog);
  return rolled;
}

RolledCatalog Sources::roll_best_catalog(Lsn lsn) {
  std::optional<RolledCatalog> from_snapshot;
  if (options_.has_snapshot()) {
    from_snapshot = roll_catalog(snapshot(), wal_, lsn);
    if (!from_snapshot->doubt || !has_backup()) return std::move(*from_snapshot);
  }
  with_sound_backup([&] { databases(); });
  if ((goes_by_name() && std::ranges::count(databases(), options_.database, &BackupDatabase::name) == 0) ||
      (goes_by_oid() && std::ranges::count(databases(), options_.database_oid, &BackupDatabase::oid) == 0)) {
    if (auto later = find_later_database(*pages(), wal_, options_.database, options_.database_oid, lsn))
      return std::move(*later);
  }
  std::optional<Snapshot> stored;
  with_sound_backup([&] { stored = read_catalog(*pages(), database()); });
  const StartPoint redo{backup().start(), backup().checkpoint().next_xid};
  RolledCatalog from_backup = roll_catalog(std::move(stored).value(), wal_, lsn, redo);
  const auto& events = from_backup.database_events;
  if (goes_by_name() &&
      std::ranges::count(events, DatabaseWatch::Event::Kind::kReplaced, &DatabaseWatch::Event::kind) > 0) {
    if (auto later = find_later_database(*pages(), wal_, options_.database, Oid{}, lsn)) {
      if (later->catalog.placement.database != database().oid)
        later->database_events.push_back(succession_at(lsn));
      return std::move(*later);
    }
  }
  return from_snapshot && from_backup.doubt ? std::move(*from_snapshot) : std::move(from_backup);
}

RolledCatalog Sources::prepare_load(Lsn lsn) {
  if (lsn < backup().end()) {
    throw BackupTooNew(fmt::format("an initial load cannot start at {}, before the backup's end at {}",
                                   lsn.text(), backup().end().text()),
                       worded("Leave out <start> and <since>, or use an earlier backup."));
  }
  RolledCatalog rolled{.named_at = backup().end()};
  const bool is_named_later = goes_by_name() && lsn > backup().end();
  databases();
  if (!is_named_later && !goes_by_oid()) database();
  pages_->advance(wal_, lsn);
  if (is_named_later) take_name_at(lsn, rolled);
  if (goes_by_oid()) database_ = find_database(*pages_, read_databases(*pages_), "", options_.database_oid);
  if (lsn > backup().end() && !goes_by_oid()) {
    check_name_is_kept(database());
    // It may have moved to another tablespace.
    database_->tablespace = find_database(*pages_, read_databases(*pages_), "", database().oid).tablespace;
  }
  rolled.catalog = read_catalog(*pages_, database()).catalog;
  settle_money(rolled.catalog);
  return rolled;
}

// The pages stand at `lsn`. If no database has the name there, it still means the backup's.
void Sources::take_name_at(Lsn lsn, RolledCatalog& rolled) {
  const std::vector<BackupDatabase> now = read_databases(*pages_);
  const auto named = std::ranges::find(now, options_.database, &BackupDatabase::name);
  if (named == now.end()) return;
  const auto earlier = std::ranges::find(databases_, options_.database, &BackupDatabase::name);
  if (earlier != databases_.end() && earlier->oid != named->oid)
    rolled.database_events.push_back(succession_at(lsn));
  database_ = *named;
  rolled.named_at = lsn;
}

DatabaseWatch::Event Sources::succession_at(Lsn lsn) const {
  return {DatabaseWatch::Event::Kind::kRenamed, lsn,
          fmt::format(
              "\"{}\" means the database that has this name at {}, and not the one that has it in the backup",
              options_.database, lsn.text())};
}

void Sources::check_name_is_kept(const BackupDatabase& database) {
  pages()->check_database(database.oid);
  for (const BackupDatabase& other : read_databases(*pages_)) {
    if (other.oid == database.oid || other.name() != database.name()) continue;
    throw DatabaseWatch::Event{
        DatabaseWatch::Event::Kind::kReplaced, pages_->position(),
        fmt::format("the name \"{}\" now means another database than in the backup", database.name())}
        .error();
  }
}

// Whoever lacks one table's values will soon lack another's, and each time might cost a pass over the WAL.
const FirstChunks& Sources::first_chunks(const Schema& schema, const BackupDatabase& database,
                                         LocalFile file) {
  if (!first_chunks_) first_chunks_.emplace(*pages());
  std::vector<RelFile> files = {locate_file(database.oid, database.tablespace, file)};
  if (first_chunks_->has(files.front())) return *first_chunks_;
  for_each_selected_table(schema, [&](const auto& /*table*/, LocalFile /*file*/, LocalFile toast) {
    if (toast != LocalFile{}) files.push_back(locate_file(database.oid, database.tablespace, toast));
  });
  first_chunks_->add(files);
  return *first_chunks_;
}

bool Sources::import_toast(const Schema& schema, LocalFile file, RowValues& values, Lsn lsn,
                           FullXid horizon) {
  if (file == LocalFile{} || imported_.contains({file, horizon != kMaxFullXid})) return false;
  const BackupDatabase* const database = database_in_backup(schema.catalog());
  if (database == nullptr) return false;
  const Shelf shelf =
      values.role(schema, file) == FileRole::kLastingToast ? Shelf::kLasting : Shelf::kPassing;
  Visibility::Reader visibility(pages_->visibility());
  const auto import = [&](DiskTuple tuple) {
    if (horizon != kMaxFullXid && !precedes(tuple.xmin(), narrow(horizon))) return;
    if (pages_->position() <= lsn && visibility.is_deleted(tuple)) return;
    if (const auto chunk = parse_toast_chunk(tuple.logged()))
      values.store().put_if_absent(file, *chunk, shelf);
  };
  first_chunks(schema, *database, file)
      .for_each(locate_file(database->oid, database->tablespace, file), import);
  imported_.insert({file, horizon != kMaxFullXid});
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
  struct Holder {
    std::shared_ptr<const Table> table;
    LocalFile toast;
  };
  const BackupDatabase* const database = database_in_backup(schema.catalog());
  if (database == nullptr || database->oid != schema.catalog().placement.database) return;
  std::vector<Holder> holders;
  std::vector<RelFile> files;
  for_each_selected_table(schema, [&](const auto& table, LocalFile file, LocalFile toast) {
    if (toast == LocalFile{} || !values.may_have_values(schema, toast)) return;
    // All that such a table would gain is to know its values' columns, which is not worth a replay.
    if (lsn > pages_->position() && values.role(schema, toast) == FileRole::kLastingToast) return;
    holders.push_back({table, toast});
    files.push_back(locate_file(database->oid, database->tablespace, file));
  });
  if (files.empty()) return;
  announce_reading(*pages_, files);
  pages_->advance(wal_, lsn);
  for (std::size_t i = 0; i < files.size(); ++i) {
    const Holder& of = holders[i];
    const RelationPages rows(*pages_, files[i]);
    if (!rows.is_whole()) continue;
    rows.for_each_tuple([&](DiskTuple tuple) {
      if (!values.keep(of.table, of.toast, tuple.logged()) && import_toast(schema, of.toast, values, lsn))
        values.keep(of.table, of.toast, tuple.logged());
    });
  }
}

void Sources::close() {
  snapshot_.reset();
  first_chunks_.reset();
  if (pages_ && !shares_pages_) pages_->release();
}

}  // namespace walsift
