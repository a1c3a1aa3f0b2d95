#include "rows/source/initial_load.h"

#include <algorithm>

#include "base/memory_shares.h"
#include "rows/source/table_reader.h"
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
    const ChangeBatch& batch = *rows.batch;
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

}  // namespace

bool run_initial_load(const InitialLoad& load) {
  LoadKeeper* const keeper = load.options.load_keeper;
  const std::optional<LoadPoint> saved = keeper != nullptr ? keeper->saved_load() : std::nullopt;
  if (saved) Witnesses(saved->wal.witness).check(saved->wal.next, saved->wal.timeline, load.wal);
  return LoadRun(load, saved).run();
}

}  // namespace walsift
