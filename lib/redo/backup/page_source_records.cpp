// What a page source does with the records of a pass.

#include <algorithm>

#include "pg/record/database.h"
#include "pg/record/relmap.h"
#include "pg/record/storage.h"
#include "pg/record/xact.h"
#include "redo/backup/page_source.h"

namespace walsift {

// The file to which a record at `lsn` is applied in this pass, if any.
PageSource::FileHistory* PageSource::followed_history(const RelFile& file, Lsn lsn) {
  if (laggards_.empty()) {
    FileHistory& history = note_change(file, lsn);
    return history.is_followed ? &history : nullptr;
  }
  for (auto [entry, end] = laggards_.equal_range(file); entry != end; ++entry) {
    if (entry->second.from <= lsn && lsn < entry->second.until) return entry->second.history;
  }
  return nullptr;
}

FileUse PageSource::use_of(const TouchedFile& touched, Lsn lsn) {
  const FileHistory* const history = followed_history(touched.file, lsn);
  if (history == nullptr) return {};
  const Overlay& file = history->overlay;
  return {.file = file.key, .redo = FileUse::Redo::kPages, .has_base = file.made == Lsn{}};
}

void PageSource::take_record(const Record& record) {
  if (record.rmgr() == Rmgr::kStorage) return take_storage(record);
  if (!record.blocks().empty()) return take_sequence(record);
  if (!laggards_.empty()) return;
  switch (record.rmgr()) {
    case Rmgr::kTransaction: take_xact(record); break;
    case Rmgr::kMultiXact:
    case Rmgr::kStandby: visibility_->take(record); break;
    case Rmgr::kDatabase: take_database(record); break;
    case Rmgr::kRelMap: {
      const RelMapUpdate update = parse_relmap_update(record);
      relation_maps_[update.database] = as_text(update.map);
      break;
    }
    case Rmgr::kXlog:
      if (xlog_op(record.info()) == XlogOp::kParameterChange)
        wal_level_ = parse_parameter_change(record).wal_level;
      break;
    default: break;
  }
}

void PageSource::take_sequence(const Record& record) {
  FileHistory* const history = followed_history(record.blocks().front().file, record.lsn());
  if (history == nullptr) return;
  if (const auto state = logged_sequence(record)) history->overlay.sequence = state;
}

void PageSource::take_xact(const Record& record) {
  visibility_->take(record);
  const XactOp op = xact_op(record.info());
  if (!is_commit(op) && !is_abort(op)) return;
  const XactEnd end = parse_xact_end(record);
  for (const RelFile file : end.dropped_files) {
    if (auto dropped = files_.extract(file)) forget_pages(dropped.mapped());
    dropped_.insert(file);
  }
  if (!is_commit(op)) return;
  last_commit_ = {record.lsn(), load<std::uint32_t>(record.raw().data + 20)};
  last_commit_time_ = end.time;
  if (const auto dropping = dropping_.extract(end.xid)) {
    const Oid database = dropping.mapped();
    folders_.drop(database, record.lsn());
    relation_maps_.erase(database);
    forget_files([database](const RelFile& file) { return file.database == database; });
  }
}

// Where VACUUM only cuts a file short, the rows beyond are known to be dead anyway.
void PageSource::take_storage(const Record& record) {
  if (storage_op(record.info()) == StorageOp::kCreate) {
    const StorageCreate create = parse_storage_create(record);
    if (create.fork == Fork::kMain && laggards_.empty()) renew(create.file, record.lsn(), /*is_new=*/true);
  } else if (storage_op(record.info()) == StorageOp::kTruncate) {
    const StorageTruncate truncate = parse_storage_truncate(record);
    if ((truncate.flags & StorageTruncate::kMainFork) == 0) return;
    if (truncate.blocks == 0 && laggards_.empty()) renew(truncate.file, record.lsn(), /*is_new=*/false);
    if (laggards_.empty()) {
      std::uint32_t& shortest = history_of(truncate.file).overlay.shortest_cut;
      shortest = std::min(shortest, truncate.blocks);
    }
    if (const FileHistory* const history = followed_history(truncate.file, record.lsn()))
      base_pages_.forget_failures(history->overlay.key, truncate.blocks);
  }
}

// DROP DATABASE logs its record before its commit. SET TABLESPACE logs one after it, for the old folder.
void PageSource::take_database(const Record& record) {
  const DatabaseOp op = database_op(record);
  if (op == DatabaseOp::kCreateFileCopy || op == DatabaseOp::kCreateWalLog) {
    const DatabaseCreate create = parse_database_create(record);
    const DatabaseFolder folder{create.tablespace, create.database};
    forget_files([folder](const RelFile& file) { return DatabaseFolder::of(file) == folder; });
    folders_.make(folder);
    if (op == DatabaseOp::kCreateFileCopy)
      copy_folder({create.source_tablespace, create.source_database}, folder, record.lsn());
  } else if (op == DatabaseOp::kDrop) {
    const DatabaseDrop drop = parse_database_drop(record);
    if (record.xid() != Xid{}) dropping_[record.xid()] = drop.database;
    for (const Oid tablespace : drop.tablespaces) {
      const DatabaseFolder folder{tablespace, drop.database};
      if (is_in_backup()) folders_.note_change_during_backup(folder);
      if (record.xid() != Xid{}) continue;
      folders_.move_out(folder, record.lsn());
      forget_files([folder](const RelFile& file) { return DatabaseFolder::of(file) == folder; });
    }
  }
}

// The pages of the source's changed files are not copied here, as few of them will be wanted.
void PageSource::copy_folder(DatabaseFolder source, DatabaseFolder folder, Lsn lsn) {
  folders_.copy(source, folder, lsn, is_in_backup());
  if (is_in_backup()) copied_during_backup_.try_emplace(folder.database, lsn);
  if (const auto map = relation_maps_.find(source.database); map != relation_maps_.end())
    relation_maps_[folder.database] = map->second;
  std::vector<std::pair<Oid, FileHistory>> changed;
  for (const auto& [file, history] : files_) {
    if (DatabaseFolder::of(file) == source && history.is_changed())
      changed.emplace_back(file.number, history);
  }
  for (const auto& [number, original] : changed) {
    FileHistory& copy = history_of(folder.file(number));
    copy.overlay.made = original.overlay.made;
    copy.overlay.is_unlogged = original.overlay.is_unlogged;
    copy.first_change = original.first_change;
    copy.is_followed = false;
  }
}

bool PageSource::base_page(LocalFile key, const BlockRef& block, Lsn lsn,
                           std::span<std::uint8_t, kBlockSize> page) {
  base_pages_.read(backup_, key, block, lsn, page);
  return true;
}

}  // namespace walsift
