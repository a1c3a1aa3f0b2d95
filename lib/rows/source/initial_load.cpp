#include "rows/source/initial_load.h"

#include <algorithm>

#include "base/memory_shares.h"
#include "base/option_names.h"
#include "pg/record/xact.h"
#include "pg/time.h"
#include "rows/source/table_reader.h"
#include "rows/tables/hypertables.h"
#include "rows/witness.h"

namespace walsift {
namespace {

class LoadRun {
 public:
  LoadRun(const InitialLoad& load, const std::optional<LoadPoint>& saved)
      : load_(load),
        keeper_(load.options.load_keeper),
        reader_(load.pages, choose_relations(), load.wal.pool, kReadingShare.of(load.wal.memory),
                saved ? saved->next : RowAddress{}),
        was_saved_(saved.has_value()) {}

  bool run() {
    while (!reader_.is_done()) {
      load_.sink.load_progress(reader_.done(), reader_.total());
      const bool stops = load_.options.stop != nullptr && *load_.options.stop;
      if (keeper_ != nullptr && has_news_ && (stops || keeper_->load_save_due())) save();
      if (stops) return false;
      if (TableReader::Rows rows = reader_.next(); rows.batch) give(std::move(rows));
    }
    load_.sink.load_progress(reader_.total(), reader_.total());
    for (const auto& hypertable : compressed_hypertables(load_.schema)) declare_compressed(hypertable);
    if (was_saved_) save();
    return true;
  }

 private:
  struct Given {
    std::shared_ptr<const Table> table;
    LocalFile toast;
  };

  std::vector<TableReader::Relation> choose_relations() {
    const DatabaseLocation& placement = load_.schema.catalog().placement;
    const Oid tablespace = placement.tablespace_at(load_.pages.position());
    const auto locate = [&](LocalFile file) { return locate_file(placement.database, tablespace, file); };
    std::vector<TableReader::Relation> relations;
    for_each_selected_table(load_.schema, [&](const auto& table, LocalFile file, LocalFile toast) {
      TableReader::Relation& relation = relations.emplace_back(table, locate(file));
      relation.wanted_columns = load_.values.wanted_columns(table);
      if (toast != LocalFile{}) relation.toast = locate(toast);
      tables_.push_back({table, toast});
    });
    return relations;
  }

  void give(TableReader::Rows rows) {
    const Given& of = tables_[rows.relation];
    ChangeBatch& batch = *rows.batch;
    batch.loaded_as_of = load_.pages.last_commit_time().value_or(load_.pages.backup().checkpoint().time);
    if (batch.large_bytes > 0) {
      for (const Change& change : batch.changes) {
        if (change.toast_count > 0) load_.values.keep_loaded(batch, change, of.table, of.toast);
        load_.summary.rows_with_unknowns += change.has_unknown ? 1 : 0;
      }
    }
    load_.summary.rows += batch.changes.size();
    load_.sink.consume(std::move(rows.batch));
    has_news_ = true;
  }

  void declare_compressed(const std::shared_ptr<const Table>& hypertable) {
    const auto notice = std::make_shared<const Notice>(compressed_rows_gap(*hypertable));
    const Lsn lsn{load_.pages.position().value - 1};
    auto batch = std::make_shared<ChangeBatch>();
    batch->owned = {hypertable, notice};
    batch->changes.push_back({.op = Op::kGap,
                              .commit = {.lsn = lsn},
                              .lsn = lsn,
                              .table = hypertable.get(),
                              .notice = notice.get()});
    ++load_.summary.gaps;
    load_.sink.consume(std::move(batch));
  }

  void save() {
    reader_.vouch();
    const Lsn next = load_.pages.position();
    const auto [commit, crc] = load_.pages.last_commit();
    LoadPoint point{.wal = {.next = next,
                            .restart = std::min(load_.restart, load_.pages.backup().start()),
                            .timeline = load_.wal.lineage.timeline_at(Lsn{next.value - 1}),
                            .witness = {.last = {commit, crc}}},
                    .next = reader_.position()};
    for (const Table* const table : reader_.unfinished()) point.unfinished.insert(table->root().oid);
    load_.values.store().sync(next);
    keeper_->save_load(point);
    load_.values.store().release();
    was_saved_ = true;
    has_news_ = false;
  }

  const InitialLoad& load_;
  LoadKeeper* keeper_;
  std::vector<Given> tables_;  // for each of the reader's relations
  TableReader reader_;
  bool was_saved_;
  bool has_news_ = false;
};

bool may_commit_between(Lsn start, Lsn end, const WalSource& wal) try {
  bool commits = false;
  wal.for_each_control_record(start, end, {Rmgr::kTransaction}, [&](const Record& record) {
    commits = is_commit(xact_op(record.info()));
    return !commits;
  });
  return commits;
} catch (const WalError&) {
  return true;
}

// The commits since such a time may be gone with the WAL before the backup. A checkpoint has whole seconds.
bool may_precede_wal(Timestamp time, const BaseBackup& backup, const WalSource& wal) {
  const Timestamp began = backup.checkpoint().time + kMicrosPerSecond;
  return time < began && early_time_warning({.until = time}, wal);
}

}  // namespace

void check_load_precedes_end(const ResolvedRange& range, const CommitRange& asked, const BaseBackup& backup,
                             const WalSource& wal) {
  if ((range.end < range.start && may_commit_between(range.end, range.start, wal)) ||
      (asked.until && may_precede_wal(*asked.until, backup, wal))) {
    throw UsageError(
        fmt::format("the initial load has the rows as of {}, which is after the end of the range",
                    range.start.text()),
        worded("Use an earlier backup, or a later <end> or <until>."));
  }
}

bool run_initial_load(const InitialLoad& load) {
  LoadKeeper* const keeper = load.options.load_keeper;
  const std::optional<LoadPoint> saved = keeper != nullptr ? keeper->saved_load() : std::nullopt;
  if (saved) Witnesses(saved->wal.witness).check(saved->wal.next, saved->wal.timeline, load.wal);
  return LoadRun(load, saved).run();
}

}  // namespace walsift
