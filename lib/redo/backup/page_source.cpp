#include "redo/backup/page_source.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace walsift {
namespace {

bool may_rename_files(RawRecord record) {
  return record.rmgr() == Rmgr::kDatabase || record.rmgr() == Rmgr::kStorage;
}

}  // namespace

PageSource::PageSource(std::shared_ptr<const Backup> files, const Archive* archive, ThreadPool& pool,
                       std::size_t memory, FileChoice followed_at_once, BackupUse use)
    : archive_(archive),
      pool_(pool),
      redo_memory_(use.has_memory_alone ? memory : memory / 3),
      followed_at_once_(std::move(followed_at_once)),
      backup_(std::move(files), archive, pool, memory, this, use.losses) {
  if (backup_.wal() == nullptr) reset(backup_);
  position_ = backup_.end();
}

Timeline PageSource::timeline() const {
  return later_wal_ ? later_wal_->lineage.timeline_at(position_) : backup_.timeline();
}

void PageSource::heed_stop() const {
  if (archive_ != nullptr && archive_->patience().stop_requested())
    throw WaitStopped(archive_->patience().follow, "stopped while reading the base backup");
}

void PageSource::pause() {
  heed_stop();
  if (on_progress) on_progress(redo_.value().position());
}

// Passes over the WAL

ReadOptions PageSource::begin_pass(const BaseBackup& backup, const WalSource& wal) {
  reset(backup);
  return read_options(backup, wal, backup.start(), backup.end());
}

void PageSource::take_chunk(const RecordChunk& chunk, std::size_t count) {
  // Redo lets go of the part when it is drained, so the caller's hold on the records is enough.
  redo().feed(std::make_shared<const RecordChunk>(RecordChunk{chunk.records.first(count), chunk.file}));
  redo().drain();
  heed_stop();
}

ReadOptions PageSource::read_options(const BaseBackup& backup, const WalSource& wal, Lsn start, Lsn end) {
  ReadOptions options =
      wal.read_options(start, end,
                       {Rmgr::kXlog, Rmgr::kTransaction, Rmgr::kStorage, Rmgr::kDatabase, Rmgr::kMultiXact,
                        Rmgr::kRelMap, Rmgr::kHeap2, Rmgr::kHeap, Rmgr::kSequence});
  options.rmgrs[static_cast<std::size_t>(Rmgr::kStandby)] = backup.losses() != nullptr;
  options.follows = [this](const TouchedFile& touched, Lsn lsn) {
    return followed_history(touched.file, lsn) != nullptr;
  };
  return options;
}

void PageSource::reset(const BaseBackup& backup) {
  redo_.emplace(
      backup.major(), pool_,
      RedoOptions{.sizes = RedoSizes::fitting(pool_.threads(), redo_memory_), .start = backup.start()},
      static_cast<RedoListener&>(*this));
  base_pages_.clear();
  files_.clear();
  dropped_.clear();
  changed_during_backup_.clear();
  copied_during_backup_.clear();
  relation_maps_.clear();
  folders_ = {};
  dropping_.clear();
  last_commit_ = {};
  last_commit_time_.reset();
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

// The reader runs ahead of redo, and must not ask about files before it is known what their names mean.
void PageSource::feed(RecordReader& reader) {
  while (const auto chunk = reader.next()) {
    redo().feed(chunk);
    if (std::ranges::any_of(chunk->records, may_rename_files)) redo().drain();
  }
  redo().drain();
}

void PageSource::advance(const WalSource& wal, Lsn lsn) {
  later_wal_.emplace(wal);
  if (lsn <= position_) return;
  laggards_.clear();
  RecordReader reader(wal.archive, read_options(backup_, wal, position_, lsn), wal.pool);
  try {
    feed(reader);
    if (lsn != kMaxLsn) check_reached(reader, wal, lsn);
    position_ = lsn != kMaxLsn ? lsn : reader.position();
  } catch (const Error& error) {
    if (redo_.value().is_stopped()) throw;
    redo().drain();
    position_ = reader.position();
    const bool is_of_wal = dynamic_cast<const WalError*>(&error) != nullptr ||
                           dynamic_cast<const DamageError*>(&error) != nullptr;
    if (!is_of_wal || backup_.losses() == nullptr) throw;
    backup_.losses()->set_wal_end(position_, error.summary());
  }
}

void PageSource::follow(std::span<const RelFile> files) {
  std::vector<RelFile> waiting;
  std::set<DatabaseFolder> copies;
  for (const RelFile& file : files) {
    FileHistory& history = history_of(file);
    history.is_followed |= !history.is_changed();
    if (history.is_followed) continue;
    waiting.push_back(file);
    if (folders_.is_copy(DatabaseFolder::of(file))) copies.insert(DatabaseFolder::of(file));
  }
  // A copy's catalogs are behind where those of its source had changed. They will all be wanted.
  if (!copies.empty()) {
    for (const auto& [file, history] : files_) {
      if (copies.contains(DatabaseFolder::of(file)) && followed_at_once_(file)) waiting.push_back(file);
    }
  }
  while (!waiting.empty()) {
    laggards_.clear();
    std::erase_if(waiting, [this](const RelFile& file) { return add_laggard(file); });
    catch_up();
  }
}

void PageSource::follow_also(FileChoice choice) {
  followed_also_ = std::move(choice);
  std::vector<RelFile> files;
  for (const auto& [file, history] : files_) {
    if (followed_also_(file)) files.push_back(file);
  }
  follow(files);
}

// False if it must wait for another pass: a record goes to one file, and copies share their earlier ones.
bool PageSource::add_laggard(const RelFile& file) {
  FileHistory& history = files_.at(file);
  if (history.is_followed) return true;
  const Lsn from = std::max(history.first_change, history.overlay.made);
  std::vector<std::pair<RelFile, Laggard>> names;
  for (const DatabaseFolders::Stay& stay : folders_.stays(DatabaseFolder::of(file))) {
    if (stay.until <= from) continue;
    const RelFile name = stay.folder.file(file.number);
    for (auto [other, end] = laggards_.equal_range(name); other != end; ++other) {
      if (other->second.history != &history) return false;
    }
    names.push_back({name, {std::max(stay.from, from), stay.until, &history}});
  }
  forget_pages(history);  // an earlier pass may have been cut short
  laggards_.insert(names.begin(), names.end());
  return true;
}

void PageSource::catch_up() {
  Lsn start = kMaxLsn;
  for (const auto& [name, laggard] : laggards_) start = std::min(start, laggard.from);
  if (backup_.wal() != nullptr && start < backup_.end()) catch_up(*backup_.wal(), start, backup_.end());
  start = std::max(start, backup_.end());
  if (start < position_) catch_up(later_wal_.value(), start, position_);
  for (const auto& [name, laggard] : std::exchange(laggards_, {})) laggard.history->is_followed = true;
}

// The Storage and Database records are the barriers at which a file's name may change its meaning.
void PageSource::catch_up(const WalSource& wal, Lsn start, Lsn end) {
  ReadOptions options = wal.read_options(
      start, end, {Rmgr::kXlog, Rmgr::kStorage, Rmgr::kDatabase, Rmgr::kHeap2, Rmgr::kHeap, Rmgr::kSequence});
  options.follows = [this](const TouchedFile& touched, Lsn) { return laggards_.contains(touched.file); };
  RecordReader reader(wal.archive, std::move(options), wal.pool);
  redo().read(reader);
  check_reached(reader, wal, end);
}

void PageSource::release() {
  followed_also_ = {};
  for (auto& [file, history] : files_) {
    forget_pages(history);
    history.is_followed = false;
  }
}

// Files

RelFile PageSource::stored_file(const RelFile& file) const {
  const DatabaseFolder folder = DatabaseFolder::of(file);
  return folders_.is_copy(folder) ? folders_.stays(folder).front().folder.file(file.number) : file;
}

PageSource::FileHistory& PageSource::history_of(const RelFile& file) {
  const auto [found, is_new] = files_.try_emplace(file);
  FileHistory& history = found->second;
  if (is_new) {
    history.overlay = {.stored = stored_file(file), .key = {.number = Oid{++keys_}}};
    history.is_followed = followed_at_once_(file) || (followed_also_ && followed_also_(file));
    if (folders_.is_copy(DatabaseFolder::of(file)))
      base_pages_.set_stored(history.overlay.key, history.overlay.stored);
  }
  return history;
}

PageSource::FileHistory& PageSource::note_change(const RelFile& file, Lsn lsn) {
  FileHistory& history = history_of(file);
  history.first_change = std::min(history.first_change, lsn);
  if (is_in_backup()) {
    changed_during_backup_.try_emplace(file, kMaxLsn);
    folders_.note_change_during_backup(DatabaseFolder::of(file));
  }
  return history;
}

void PageSource::renew(const RelFile& file, Lsn lsn, bool is_new) {
  FileHistory& history = note_change(file, lsn);
  forget_pages(history);
  dropped_.erase(file);
  history.overlay.made = lsn;
  if (is_new) history.overlay.is_unlogged = wal_level_ == WalLevel::kMinimal;
  if (is_in_backup()) changed_during_backup_[file] = std::min(changed_during_backup_[file], lsn);
}

void PageSource::forget_pages(FileHistory& history) {
  history.overlay.sequence.reset();
  redo_.value().forget(history.overlay.key);
  base_pages_.forget_failures(history.overlay.key);
}

void PageSource::forget_files(const FileChoice& choice) {
  for (auto& [file, history] : files_) {
    if (choice(file)) forget_pages(history);
  }
  std::erase_if(files_, [&](const auto& entry) { return choice(entry.first); });
  std::erase_if(dropped_, choice);
}

std::optional<Lsn> PageSource::change_during_backup(const RelFile& file) const {
  const auto found = changed_during_backup_.find(file);
  return found != changed_during_backup_.end() ? std::optional(found->second) : std::nullopt;
}

void PageSource::check_stored(Oid database) const {
  if (const auto copied = copied_during_backup_.find(database); copied != copied_during_backup_.end()) {
    throw Error(
        "at " + copied->second.text(),
        fmt::format("the files of the database with oid {} were copied here, by CREATE DATABASE or SET "
                    "TABLESPACE, while the backup ran",
                    raw(database)),
        "Use a backup that started after this.");
  }
}

std::string PageSource::relation_map(Oid tablespace, Oid database) const {
  folders_.check(DatabaseFolder{tablespace, database});
  if (const auto logged = relation_maps_.find(database); logged != relation_maps_.end())
    return logged->second;
  const RelFile stored = stored_file({tablespace, database});
  return backup_.files().read(database_folder(backup_, stored.tablespace, stored.database) +
                              "pg_filenode.map");
}

PageSource::Overlay PageSource::overlay(const RelFile& file) {
  folders_.check(DatabaseFolder::of(file));
  if (dropped_.contains(file)) return {.stored = file, .made = position_};
  follow({&file, 1});
  Overlay overlay = files_.at(file).overlay;
  for (const auto& [block, failure] : base_pages_.failures(overlay.key)) {
    const HeapPage* const page = redo().find(overlay.key, file.number, block);
    if (page == nullptr || !BasePages::is_stand_in(*page)) continue;
    if (backup_.losses() == nullptr) throw DamageError(failure);
    backup_.losses()->add_block(file, block,
                                "the WAL has changes but no image, and the stored page does not serve");
  }
  overlay.block_count = redo().block_count(overlay.key);
  return overlay;
}

bool PageSource::visit_replayed(const Overlay& file, std::uint32_t block,
                                const std::function<void(std::uint16_t, DiskTuple)>& visit) {
  if (block >= file.block_count) return false;
  const std::lock_guard lock(pages_mutex_);
  const HeapPage* const page = redo_.value().find(file.key, file.stored.number, block);
  if (page == nullptr) return false;
  if (BasePages::is_stand_in(*page)) return true;
  for (std::uint16_t offset = 1; offset <= page->last_offset(); ++offset) {
    if (const DiskTuple tuple = page->tuple(offset)) visit(offset, tuple);
  }
  return true;
}

void check_reached(const RecordReader& reader, const WalSource& wal, Lsn end) {
  if (reader.position() + kLongPageHeaderSize >= end) return;
  throw DamageError(place_text(wal.segment_name(reader.position()), reader.position()),
                    fmt::format("the WAL ends here, and the backup's rows are wanted as of {}", end.text()),
                    "Add the segments up to there.");
}

}  // namespace walsift
