#include "redo/backup/page_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "pg/record/database.h"
#include "pg/record/relmap.h"
#include "pg/record/storage.h"
#include "pg/record/xact.h"
#include "storage/io/patience.h"

namespace walsift {
namespace {

// The file that a Storage record makes or empties. Where VACUUM only cuts one short, the rows beyond are
// known to be dead anyway.
std::optional<RelFile> renewed_file(const Record& record) {
  if (storage_op(record.info()) == StorageOp::kCreate) {
    if (const StorageCreate create = parse_storage_create(record); create.fork == Fork::kMain)
      return create.file;
  } else if (storage_op(record.info()) == StorageOp::kTruncate) {
    const StorageTruncate truncate = parse_storage_truncate(record);
    if (truncate.blocks == 0 && (truncate.flags & StorageTruncate::kMainFork) != 0) return truncate.file;
  }
  return std::nullopt;
}

}  // namespace

PageSource::PageSource(std::shared_ptr<const Backup> files, const Archive* archive, ThreadPool& pool,
                       std::size_t memory, FileChoice followed_at_once)
    : archive_(archive),
      pool_(pool),
      followed_at_once_(std::move(followed_at_once)),
      backup_(std::move(files), archive, pool, memory, this) {
  if (!visibility_) reset(backup_);  // a cleanly stopped server needs no WAL
  position_ = backup_.end();
}

Timeline PageSource::timeline() const {
  return later_wal_ ? later_wal_->lineage.timeline_at(position_) : backup_.timeline();
}

void PageSource::heed_stop() const {
  if (archive_ != nullptr && archive_->patience().stop_requested())
    throw WaitStopped(archive_->patience().follow, "stopped while reading the base backup");
}

// Passes over the WAL

ReadOptions PageSource::begin_pass(const BaseBackup& backup, const WalSource& wal) {
  reset(backup);
  return read_options(wal, backup.start(), backup.end());
}

void PageSource::take_chunk(const RecordChunk& chunk, std::size_t count) {
  // Redo lets go of the part when it is drained, so the caller's hold on the records is enough.
  redo().feed(std::make_shared<const RecordChunk>(RecordChunk{chunk.records.first(count), chunk.file}));
  redo().drain();
  heed_stop();
}

ReadOptions PageSource::read_options(const WalSource& wal, Lsn start, Lsn end) {
  ReadOptions options =
      wal.read_options(start, end,
                       {Rmgr::kXlog, Rmgr::kTransaction, Rmgr::kStorage, Rmgr::kDatabase, Rmgr::kMultiXact,
                        Rmgr::kRelMap, Rmgr::kHeap2, Rmgr::kHeap, Rmgr::kSequence});
  options.follows = [this](const TouchedFile& touched, Lsn) { return note_change(touched.file).is_followed; };
  return options;
}

void PageSource::reset(const BaseBackup& backup) {
  redo_.emplace(
      backup.major(), pool_,
      RedoOptions{.sizes = RedoSizes::fitting(pool_.threads(), backup.memory() / 3), .start = backup.start()},
      static_cast<RedoListener&>(*this));
  failures_.clear();
  files_.clear();
  dropped_.clear();
  changed_during_backup_.clear();
  relation_maps_.clear();
  lost_databases_.clear();
  last_commit_ = {};
  wal_level_ = backup.control().wal_level;
  visibility_.emplace(backup);
}

// Redo that has failed would pass over all further records.
HeapRedo& PageSource::redo() {
  if (redo_.value().is_stopped()) {
    heed_stop();
    throw Error("the base backup's pages cannot be used after the error before this one");
  }
  return *redo_;
}

void PageSource::read(const WalSource& wal, ReadOptions options) {
  const Lsn end = options.end;
  RecordReader reader(wal.archive, std::move(options), wal.pool);
  redo().read(reader);
  check_reached(reader, wal, end);
}

void PageSource::advance(const WalSource& wal, Lsn lsn) {
  later_wal_.emplace(wal);
  if (lsn <= position_) return;
  behind_.clear();
  read(wal, read_options(wal, position_, lsn));
  position_ = lsn;
}

void PageSource::follow(std::span<const RelFile> files) {
  behind_.clear();
  for (const RelFile& file : files) {
    FileHistory& history = history_of(file);
    history.is_followed |= !history.is_changed;
    if (history.is_followed) continue;
    forget_pages(history);  // an earlier pass may have been cut short
    behind_.insert(file);
  }
  if (behind_.empty()) return;
  if (backup_.wal() != nullptr) catch_up(*backup_.wal(), backup_.start(), backup_.end());
  if (position_ > backup_.end()) catch_up(later_wal_.value(), backup_.end(), position_);
  for (const RelFile& file : std::exchange(behind_, {})) files_.at(file).is_followed = true;
}

void PageSource::catch_up(const WalSource& wal, Lsn start, Lsn end) {
  ReadOptions options =
      wal.read_options(start, end, {Rmgr::kXlog, Rmgr::kStorage, Rmgr::kHeap2, Rmgr::kHeap, Rmgr::kSequence});
  options.follows = [this](const TouchedFile& touched, Lsn) { return behind_.contains(touched.file); };
  read(wal, std::move(options));
}

void PageSource::release() {
  for (auto& [file, history] : files_) {
    forget_pages(history);
    history.is_followed = false;
  }
}

// What the records do

FileUse PageSource::use_of(const TouchedFile& touched, Lsn /*lsn*/) {
  if (behind_.empty() ? !note_change(touched.file).is_followed : !behind_.contains(touched.file)) return {};
  const Overlay& file = files_.at(touched.file).overlay;
  return {.file = file.key, .redo = FileUse::Redo::kPages, .has_base = file.made == Lsn{}};
}

void PageSource::take_record(const Record& record) {
  if (record.rmgr() == Rmgr::kStorage) return take_storage(record);
  if (!record.blocks().empty()) return take_sequence(record);
  if (!behind_.empty()) return;
  switch (record.rmgr()) {
    case Rmgr::kTransaction: take_xact(record); break;
    case Rmgr::kMultiXact: visibility_->take(record); break;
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
  const RelFile& file = record.blocks().front().file;
  if (use_of({file}, record.lsn()).redo == FileUse::Redo::kNone) return;
  if (const auto state = logged_sequence(record)) files_.at(file).overlay.sequence = state;
}

void PageSource::take_xact(const Record& record) {
  visibility_->take(record);
  const XactOp op = xact_op(record.info());
  if (!is_commit(op) && !is_abort(op)) return;
  if (is_commit(op)) last_commit_ = {record.lsn(), load<std::uint32_t>(record.raw().data + 20)};
  for (const RelFile file : parse_xact_end(record).dropped_files) {
    if (auto dropped = files_.extract(file)) forget_pages(dropped.mapped());
    dropped_.insert(file);
  }
}

void PageSource::take_storage(const Record& record) {
  const std::optional<RelFile> file = renewed_file(record);
  if (!file) return;
  if (behind_.empty()) renew(*file, record.lsn());
  if (behind_.contains(*file)) forget_pages(files_.at(*file));
}

void PageSource::take_database(const Record& record) {
  const std::string place = "at " + record.lsn().text();
  if (database_op(record) == DatabaseOp::kCreateFileCopy) {
    lost_databases_.try_emplace(
        parse_database_create(record).database, place,
        "the database's files were copied here, by CREATE DATABASE or SET TABLESPACE, "
        "and the WAL does not hold them",
        "Use a backup that started after this.");
  } else if (database_op(record) == DatabaseOp::kDrop && record.xid() != Xid{}) {
    const Oid database = parse_database_drop(record).database;
    lost_databases_.try_emplace(database, place, "the database was dropped",
                                "Its rows are there as of any earlier point.");
    for (auto& [file, history] : files_) {
      if (file.database == database) forget_pages(history);
    }
  }
}

// With full_page_writes off, a page can change with no image: after the files were copied, or on a standby.
bool PageSource::base_page(LocalFile key, const BlockRef& block, Lsn lsn,
                           std::span<std::uint8_t, kBlockSize> page) try {
  const BlockRange range = RangeCutter(backup_, block.file).cut(block.number, block.number + 1);
  if (!range.part || range.part->read_at(range.offset, page) != kBlockSize) return false;
  const StoredPage stored(backup_, *range.part, block.number, page);
  if (stored.changed() <= lsn) return stored.checked().has_value();
  throw Error(
      fmt::format("the backup's copy of block {} in file {} is newer than this change, and the WAL has "
                  "no image of it",
                  block.number, raw(block.file.number)),
      "Use a backup from pg_basebackup, or one that was taken with full_page_writes on.");
} catch (const Interruption&) {
  throw;
} catch (Error& error) {
  error.locate("at " + lsn.text());
  const std::lock_guard lock(failures_mutex_);
  failures_.try_emplace(key, error);
  return false;
}

// Files

PageSource::FileHistory& PageSource::history_of(const RelFile& file) {
  const auto [found, is_new] = files_.try_emplace(file);
  if (is_new) {
    found->second.overlay.number = file.number;
    found->second.overlay.key = {.number = Oid{++keys_}};
    found->second.is_followed = followed_at_once_(file);
  }
  return found->second;
}

PageSource::FileHistory& PageSource::note_change(const RelFile& file) {
  FileHistory& history = history_of(file);
  if (!std::exchange(history.is_changed, true) && position_ == Lsn{})
    changed_during_backup_.try_emplace(file, kMaxLsn);
  return history;
}

void PageSource::renew(const RelFile& file, Lsn lsn) {
  FileHistory& history = note_change(file);
  forget_pages(history);
  dropped_.erase(file);
  history.overlay.made = lsn;
  history.overlay.is_unlogged = wal_level_ == WalLevel::kMinimal;
  if (position_ == Lsn{}) changed_during_backup_[file] = std::min(changed_during_backup_[file], lsn);
}

void PageSource::forget_pages(FileHistory& history) {
  history.overlay.sequence.reset();
  redo_.value().forget(history.overlay.key);
  const std::lock_guard lock(failures_mutex_);
  failures_.erase(history.overlay.key);
}

std::optional<Lsn> PageSource::change_during_backup(const RelFile& file) const {
  const auto found = changed_during_backup_.find(file);
  return found != changed_during_backup_.end() ? std::optional(found->second) : std::nullopt;
}

void PageSource::check_database(Oid database) const {
  if (const auto lost = lost_databases_.find(database); lost != lost_databases_.end())
    throw Error(lost->second);
}

std::string PageSource::relation_map(Oid tablespace, Oid database) const {
  check_database(database);
  if (const auto logged = relation_maps_.find(database); logged != relation_maps_.end())
    return logged->second;
  return backup_.files().read(database_folder(backup_, tablespace, database) + "pg_filenode.map");
}

PageSource::Overlay PageSource::overlay(const RelFile& file) {
  check_database(file.database);
  if (dropped_.contains(file)) return {.made = position_};
  follow({&file, 1});
  Overlay overlay = files_.at(file).overlay;
  if (const auto failure = failures_.find(overlay.key); failure != failures_.end())
    throw Error(failure->second);
  overlay.block_count = redo().block_count(overlay.key);
  return overlay;
}

bool PageSource::visit_replayed(const Overlay& file, std::uint32_t block,
                                const std::function<void(std::uint16_t, DiskTuple)>& visit) {
  if (block >= file.block_count) return false;
  const std::lock_guard lock(pages_mutex_);
  const HeapPage* const page = redo_.value().find(file.key, file.number, block);
  if (page == nullptr) return false;
  for (std::uint16_t offset = 1; offset <= page->last_offset(); ++offset) {
    if (const DiskTuple tuple = page->tuple(offset)) visit(offset, tuple);
  }
  return true;
}

void check_reached(const RecordReader& reader, const WalSource& wal, Lsn end) {
  if (reader.position() + kLongPageHeaderSize >= end) return;
  throw Error(place_text(wal.segment_name(reader.position()), reader.position()),
              fmt::format("the WAL ends here, and the backup's rows are wanted as of {}", end.text()),
              "Add the segments up to there.");
}

}  // namespace walsift
