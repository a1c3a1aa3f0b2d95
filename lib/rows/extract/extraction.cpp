#include "rows/extract/extraction.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/option_names.h"
#include "pg/time.h"
#include "rows/extract/salvaged_catalog.h"
#include "rows/filter/predicate.h"
#include "rows/source/snapshot_source.h"
#include "rows/source/table_reader.h"
#include "rows/tables/hypertables.h"
#include "rows/tables/shortfalls.h"
#include "storage/backup/named_backups.h"
#include "storage/io/patience.h"

namespace walsift {
namespace {

constexpr Timestamp kCheckpointTimeError = 1'000'000;  // it has whole seconds

[[noreturn]] void add_reach(WalError damage, const SourceOptions& source, const WalSource& wal) {
  const std::string reach = reachable_moments(source, wal, damage.lsn);
  static_cast<Error&>(damage) =
      Error(damage.place(), damage.cause(), std::string(trim(damage.remedy() + " " + reach)));
  throw WalError(damage);
}

FoundMoment find_sound_moment(const ExtractOptions& options, const WalSource& wal) try {
  return find_moment(options.moment, options.source, wal);
} catch (const WalError& damage) {
  add_reach(damage, options.source, wal);
}

BackupUse backup_use(const ExtractOptions& options) {
  return {.losses = options.salvage, .has_memory_alone = true};
}

bool has_files(const PageSource& pages, const BackupDatabase& database) try {
  pages.check_database(database.oid);
  return true;
} catch (const Error&) {
  return false;
}

std::vector<bool> needed_columns(const ExtractedTable& chosen) {
  std::vector<bool> needed(chosen.table->columns.size());
  for (const std::size_t column : chosen.plan.columns) needed[column] = true;
  if (!chosen.plan.filter) return needed;
  for (const std::string& name : chosen.plan.filter->columns())
    needed[find_column(*chosen.table, name)] = true;
  return needed;
}

// A table comes with the same columns for all of its partitions.
void refuse_partial_exclusion(const Table& partition, const Table& top) {
  for (const Column& column : partition.columns) {
    const Column* const above = top.column_named(column.name);
    if (!partition.excludes(column) || above == nullptr || top.excludes(*above)) continue;
    throw UsageError(fmt::format("{}.{} is excluded, but comes as a part of {}", partition.qualified_name(),
                                 column.name, top.qualified_name()),
                     worded("Give <exclude-column> the partitioned table."));
  }
}

}  // namespace

Extraction::Extraction(const Archive* archive, const ExtractOptions& options, ThreadPool& pool)
    : options_(options),
      pool_(pool),
      memory_(options.memory / 4 * 3),
      filter_(options.tables, options.exclusions),
      selection_(filter_.selection()),
      summary_{.listener = options.warn} {
  if (archive != nullptr) {
    reach_moment({*archive, archive->lineage(options.moment.timeline), pool, memory_});
  } else {
    const BackupEntry newest = list_named_backups(options.source.backups.paths, {}).back();
    pages_ = open_backup(newest.open(), nullptr, pool, memory_, backup_use(options));
  }
  read_definitions();
  choose_tables();
}

// A salvage takes the WAL as far as it is sound.
void Extraction::reach_moment(const WalSource& wal) {
  const bool is_end = options_.moment.is_end_of_wal();
  found_ = is_end && is_salvage() ? FoundMoment{kMaxLsn} : find_sound_moment(options_, wal);
  Lsn lsn = found_.lsn;
  Sources sources(options_.source, wal,
                  {.lsn = is_end ? kMaxLsn : lsn, .loads_rows = true, .use = backup_use(options_)});
  open_backup_for(lsn, sources, wal);
  if (lsn > pages_->position()) follow_likely_files();
  advance_to(lsn, wal);
}

void Extraction::read_definitions() {
  database_ = choose_database();
  catalog_ = read_catalog(*pages_, database_).catalog;
  MoneyFormat& money = catalog_.database.money;
  const SourceOptions& source = options_.source;
  if (source.money) money = *source.money;
  if (!money.digits && source.has_snapshot()) money = load_snapshot(source).catalog.database.money;
  money.dollars = money.dollars || source.money_as_in_c;
  if (is_salvage()) drop_incomplete_tables(catalog_, *pages_, *options_.salvage);
}

// A time before the WAL's first commit finds that commit, though any number may lie between the two.
void Extraction::open_backup_for(Lsn& lsn, Sources& sources, const WalSource& wal) {
  const MomentChoice& choice = options_.moment;
  pages_ = sources.pages();
  const BaseBackup& backup = pages_->backup();
  if (choice.is_end_of_wal()) {
    const Landmarks landmarks = sources.landmarks(true);
    const std::optional<Error> early = find_early_end(landmarks, choice.timeline, wal);
    if (early && is_salvage()) {
      options_.salvage->add("the end of the archive: " + early->summary());
    } else if (early) {
      throw DamageError(
          early->place(), early->cause(),
          worded("{}Add the WAL that is missing; if archiving lags, name the server's data directory "
                 "as a further ARCHIVE. Or choose a moment with <at>.",
                 reachable_moments(options_.source, wal)));
    } else if (const auto warning = unfinished_segment_warning(landmarks, wal)) {
      summary_.warn(*warning);
    }
    lsn = std::max(lsn, backup.end());
  }
  const bool may_precede = choice.time && *choice.time < backup.checkpoint().time + kCheckpointTimeError &&
                           early_time_warning({.until = choice.time}, wal);
  if (lsn >= backup.end() && !may_precede) return;
  throw Error(fmt::format("the backup \"{}\" ends at {}, after {}", backup.files().path(),
                          backup.end().text(), choice.time ? timestamp_text(*choice.time) : lsn.text()),
              reachable_moments(options_.source, wal) + "An earlier one needs an earlier backup.");
}

// Most tables keep their files from the backup's end to the moment, and then one pass over the WAL is enough.
// What is wrong here may be right by the moment, and is reported if it is not.
void Extraction::follow_likely_files() try {
  const BackupDatabase database = choose_database();
  if (options_.tables.empty()) {
    return pages_->follow_also([oid = database.oid](const RelFile& file) {
      return file.database == oid && !is_built_in(file.number);
    });
  }
  Catalog catalog = read_catalog(*pages_, database).catalog;
  const Selection selection = filter_in_backup_.emplace(options_.tables, options_.exclusions).selection();
  pages_->follow(files_to_read(Schema(catalog, selection), database.tablespace));
} catch (const Interruption&) {
  throw;
} catch (const Error&) {
  filter_in_backup_.reset();
}

void Extraction::advance_to(Lsn lsn, const WalSource& wal) try {
  if (options_.wal_progress) {
    pages_->on_progress = [this, end = std::min(lsn, wal.archive.end(wal.lineage))](Lsn read) {
      options_.wal_progress(read, end);
    };
  }
  pages_->advance(wal, lsn);
} catch (const WalError& damage) {
  add_reach(damage, options_.source, wal);
}

std::string Extraction::moment_text() const {
  return fmt::format("{} on timeline {}, after the {} of {}", lsn().text(), timeline(),
                     pages_->last_commit().first == Lsn{} ? "checkpoint" : "commit", timestamp_text(time()));
}

// A name means the database that had it at the position.
BackupDatabase Extraction::choose_database() {
  std::vector<BackupDatabase> databases = read_databases(*pages_);
  const std::string& name = options_.source.database;
  Oid oid = found_.database;
  if (!name.empty()) {
    if (std::ranges::count(databases, name, &BackupDatabase::name) == 0) {
      std::string names;
      for (const BackupDatabase& database : databases) names += (names.empty() ? "" : ", ") + database.name();
      throw UsageError(fmt::format("there is no database \"{}\" at {}", name, lsn().text()),
                       worded("The cluster then had {}. For one that was dropped, choose an earlier moment "
                              "with <at> or <before>.",
                              names));
    }
  } else if (std::ranges::count(databases, oid, &BackupDatabase::oid) == 0) {
    oid = can_reload_snapshot(options_.source) ? load_snapshot(options_.source).catalog.placement.database
                                               : Oid{};
    if (oid == Oid{}) std::erase_if(databases, [&](const auto& each) { return !has_files(*pages_, each); });
  }
  return find_database(*pages_, databases, name, oid);
}

bool Extraction::is_wanted(const Schema& schema, const KnownTable& known) const {
  const Table& table = *known.table;
  if (!known.selected || schema.catalog().find<ClassRow>(table.oid)->persistence == 't') return false;
  return table.kind != 'm' || !options_.for_server ||
         (selection_.selector && selection_.selector->is_named(table));
}

bool Extraction::is_stored(const Catalog& catalog, const Table& table) const {
  const ClassRow& relation = *catalog.find<ClassRow>(table.oid);
  return table.logged || (relation.persistence == 'u' && table.elsewhere == Table::Elsewhere::kNo &&
                          pages_->has_unlogged_relations());
}

std::vector<RelFile> Extraction::files_to_read(const Schema& schema, Oid tablespace) const {
  const Catalog& catalog = schema.catalog();
  std::vector<RelFile> files;
  const auto add = [&](LocalFile file) {
    if (file != LocalFile{}) files.push_back(locate_file(catalog.placement.database, tablespace, file));
  };
  for (const KnownTable& known : schema.all()) {
    if (!is_stored(catalog, *known.table) || known.table->kind == 'p' || !known.selected) continue;
    if (known.table->kind == 'm' && options_.for_server && !known.table->is_bound()) continue;
    add(catalog.find<ClassRow>(known.table->oid)->file());
    add(toast_file_of(catalog, known.table->oid));
  }
  for (const auto& [key, relation] : catalog.all<ClassRow>()) {
    if (options_.for_server && relation.kind == 'S' && relation.persistence == 'p') add(relation.file());
  }
  return files;
}

void Extraction::choose_tables() {
  const Schema schema(catalog_, selection_);
  Shortfalls shortfalls(selection_, summary_);
  shortfalls.check_others(schema);
  require_matches();
  for (const auto& [name, suggestion] : filter_.unmatched_exclusions())
    summary_.warn(std::string(trim(fmt::format("nothing matches {}. {}", name, suggestion))));
  for (const KnownTable& known : schema.all()) {
    if (!is_wanted(schema, known)) continue;
    const Table& table = *known.table;
    ExtractedTable& chosen = tables_.emplace_back(ExtractedTable{known.table, filter_.plan(table), &table});
    for (const Table* parent = table.parent.get(); parent != nullptr; parent = parent->parent.get()) {
      if (const KnownTable* const above = schema.find(parent->oid); above->selected)
        chosen.top = above->table.get();
    }
    refuse_partial_exclusion(table, *chosen.top);
    chosen.is_stored = is_stored(catalog_, table);
    if (table.elsewhere != Table::Elsewhere::kNo) {
      summary_.declare_unshown(table.oid, where_rows_are(table));
    } else if (!chosen.is_stored) {
      summary_.declare_unshown(table.oid, fmt::format("{} is unlogged: backups and WAL hold none of its rows",
                                                      table.qualified_name()));
    } else if (table.logged && (!options_.for_server || table.virtual_columns.empty())) {
      shortfalls.check({.after = known});
    }
  }
  for (const auto& hypertable : compressed_hypertables(schema))
    summary_.declare_unshown(hypertable->oid, compressed_rows_gap(*hypertable).reason);
  std::ranges::sort(tables_, {}, [](const ExtractedTable& each) {
    return std::tuple(each.top->oid, each.top != each.table.get(), each.table->oid);
  });
  announce_reading(*pages_, files_to_read(schema, database_.tablespace));
}

// Whoever asks for two tables and gets one must not take that for success.
void Extraction::require_matches() const {
  const std::vector<UnmatchedEntry> unmatched = filter_.unmatched();
  if (unmatched.empty()) return;
  const auto& [name, suggestion] = unmatched.front();
  const bool was_there = filter_in_backup_ &&
                         std::ranges::count(filter_in_backup_->unmatched(), name, &UnmatchedEntry::name) == 0;
  throw UsageError(
      worded("no table matches <table> {} in database {} at {}", name, database_.name(), lsn().text()),
      was_there || suggestion.empty()
          ? worded(
                "{}Choose a moment at which it existed: `walsift txns` finds a DROP, and <before> takes its "
                "number.",
                was_there ? "The backup has it, so it was dropped or renamed since. " : "")
          : suggestion);
}

void Extraction::read(std::span<const ExtractedTable* const> tables, const Consume& consume) {
  const auto locate = [&](LocalFile file) { return locate_file(database_.oid, database_.tablespace, file); };
  std::vector<const ExtractedTable*> stored;
  std::vector<TableReader::Relation> relations;
  for (const ExtractedTable* const chosen : tables) {
    if (!chosen->has_rows()) continue;
    const Oid oid = chosen->table->oid;
    TableReader::Relation& relation =
        relations.emplace_back(chosen->table, locate(catalog_.find<ClassRow>(oid)->file()));
    if (const LocalFile toast = toast_file_of(catalog_, oid); toast != LocalFile{})
      relation.toast = locate(toast);
    relation.wanted_columns = needed_columns(*chosen);
    stored.push_back(chosen);
  }
  TableReader reader(*pages_, std::move(relations), pool_, memory_ / 3);
  while (!reader.is_done()) {
    pages_->heed_stop();
    if (options_.row_progress) options_.row_progress(reader.done(), reader.total());
    if (TableReader::Rows rows = reader.next(); rows.batch)
      consume(*stored[rows.relation], std::move(rows.batch));
  }
  reader.vouch();
}

void Extraction::read(const Consume& consume) {
  std::vector<const ExtractedTable*> all;
  all.reserve(tables_.size());
  for (const ExtractedTable& chosen : tables_) all.push_back(&chosen);
  read(all, consume);
}

}  // namespace walsift
