// The scanner's loop, and what it does with the records that end transactions and checkpoint intervals.

#include "redo/scanner.h"

#include <algorithm>

#include "pg/record/database.h"
#include "pg/record/standby.h"
#include "pg/record/storage.h"
#include "pg/record/xlog.h"

namespace walsift {
namespace {

// After a promotion, pages may have been logged last before the latest redo point.
constexpr std::size_t kSpareRedoPoints = 2;
constexpr std::size_t kMemoryPerAppend = 4096;  // about 100,000 inserts with the default budget

// The file of block 0, if that has no image:  | record header | id 0 | flags | data length : 2 | file
std::optional<RelFile> peek_first_file(RawRecord record) {
  constexpr std::uint8_t kImageOrSameFile = 0x90;
  const std::uint8_t* const block = record.data + RawRecord::kHeaderSize;
  if (record.size() < RawRecord::kHeaderSize + 4 + sizeof(RelFile) || block[0] != 0 ||
      (block[1] & kImageOrSameFile) != 0) {
    return std::nullopt;
  }
  return load<RelFile>(block + 4);
}

}  // namespace

Scanner::Scanner(const WalSource& wal, DatabaseLocation& placement, const ScanOptions& options,
                 ScanHandler& handler)
    : wal_(wal),
      placement_(placement),
      options_(options),
      handler_(handler),
      position_(options.start.lsn),
      near_xid_(options.near_xid),
      redo_points_{options.start.lsn},
      pages_(wal.memory / 3),
      open_(wal.memory / 6) {
  if (options.limits_appends) replay_.limit_appends(wal.memory / kMemoryPerAppend);
}

void Scanner::run(Lsn end) {
  if (stopped_ || end <= position_) return;
  if (!reader_ || end != reader_end_) {
    ReadOptions read =
        wal_.read_options(position_, end,
                          {Rmgr::kXlog, Rmgr::kTransaction, Rmgr::kStorage, Rmgr::kDatabase, Rmgr::kMultiXact,
                           Rmgr::kRelMap, Rmgr::kStandby, Rmgr::kHeap2, Rmgr::kHeap});
    read.polling = options_.polling;
    reader_.emplace(wal_.archive, std::move(read), wal_.pool);
    reader_end_ = end;
  }
  Record record;
  while (const auto chunk = reader_->next()) {
    for (const RawRecord raw_record : chunk->records) {
      position_ = raw_record.lsn;
      if (is_surely_skipped(raw_record)) continue;
      wal_.visit_record(*chunk, raw_record, record, [this](const Record& next) { take(next); });
      if (halted_) return;
      if (stopped_) break;
    }
    position_ = position_ + 1;
    handler_.pause();
    if (stopped_) return;
  }
  position_ = std::max(position_, reader_->position());
}

// Saves decoding most records of a pass that follows few files.
bool Scanner::is_surely_skipped(RawRecord record) {
  if (record.rmgr() != Rmgr::kHeap && record.rmgr() != Rmgr::kHeap2) return false;
  const std::optional<RelFile> file = peek_first_file(record);
  return file && file->database == placement_.database &&
         file_state(*file, record.lsn).role == FileRole::kSkip;
}

void Scanner::take(const Record& record) {
  switch (record.rmgr()) {
    case Rmgr::kHeap:
    case Rmgr::kHeap2: take_blocks(record); return;
    case Rmgr::kTransaction: take_xact(record); return;
    case Rmgr::kStorage: take_storage(record); break;
    case Rmgr::kXlog: take_xlog(record); break;
    case Rmgr::kDatabase: take_database(record); break;
    case Rmgr::kStandby:
      if (standby_op(record.info()) == StandbyOp::kRunningXacts) {
        const Xid oldest = parse_running_xacts(record).oldest_running_xid;
        abandon_unless([&](Xid xid, const ChangeLog&) { return !precedes(xid, oldest); });
      }
      break;
    default: break;
  }
  handler_.observe(record);
}

void Scanner::take_xlog(const Record& record) {
  const XlogOp op = xlog_op(record.info());
  take_blocks(record);
  if (is_checkpoint(op)) take_checkpoint(record);
  if (op == XlogOp::kFpwChange) full_page_writes_ = parse_fpw_change(record);
  // A crash writes no abort records, and only prepared transactions outlive it.
  if (op == XlogOp::kCheckpointShutdown || op == XlogOp::kEndOfRecovery) {
    abandon_unless([](Xid, const ChangeLog& log) { return log.prepared; });
  }
}

void Scanner::take_checkpoint(const Record& record) {
  const Checkpoint checkpoint = parse_checkpoint(record);
  near_xid_ = checkpoint.next_xid;
  full_page_writes_ = full_page_writes_ && checkpoint.full_page_writes;
  if (checkpoint.redo <= redo_points_.back()) return;
  redo_points_.push_back(checkpoint.redo);
  if (full_page_writes_ && checkpoint.redo > options_.keep_pages_until) {
    has_forgotten_pages_ |= pages_.forget_unchanged_since(checkpoint.redo);
  }
}

void Scanner::take_xact(const Record& record) {
  const XactOp op = xact_op(record.info());
  if (is_commit(op) || is_abort(op)) end_transaction(record, is_commit(op));
  if (op == XactOp::kPrepare) {
    const XactPrepare prepare = parse_xact_prepare(record);
    const auto mark = [&](Xid xid) {
      if (ChangeLog* log = open_.find(xid)) log->prepared = true;
    };
    mark(prepare.xid);
    std::ranges::for_each(prepare.subxids.begin(), prepare.subxids.end(), mark);
  }
  if (is_abort(op) || op == XactOp::kPrepare) handler_.observe(record);
}

void Scanner::take_storage(const Record& record) {
  if (storage_op(record.info()) == StorageOp::kCreate) {
    const StorageCreate create = parse_storage_create(record);
    if (create.file.database == placement_.database) last_created_ = {create.file, record.xid()};
    if (create.fork == Fork::kMain) forget_file(create.file, record.lsn(), /*dropped=*/false);
  } else if (storage_op(record.info()) == StorageOp::kTruncate) {
    const StorageTruncate truncate = parse_storage_truncate(record);
    if (truncate.blocks != 0 || record.xid() == Xid{} || (truncate.flags & StorageTruncate::kMainFork) == 0)
      return;
    const FileState& state = file_state(truncate.file, record.lsn());
    if (state.role != FileRole::kUnknown) return;
    open_.append(open_.open(record.xid(), record.lsn()),
                 {.lsn = record.lsn(), .file = state.file, .kind = PendingChange::Kind::kEmptyFile});
  }
}

// ALTER DATABASE SET TABLESPACE copies the files and, once it has committed, drops the old ones.
void Scanner::take_database(const Record& record) {
  if (database_op(record) == DatabaseOp::kCreateFileCopy) {
    const DatabaseCreate copy = parse_database_create(record);
    if (copy.database == placement_.database && copy.source_database == copy.database) {
      pending_move_ = {copy.source_tablespace, copy.tablespace};
    }
  } else if (database_op(record) == DatabaseOp::kDrop && pending_move_) {
    const DatabaseDrop drop = parse_database_drop(record);
    if (drop.database != placement_.database || drop.tablespaces.size() != 1 ||
        drop.tablespaces[0] != pending_move_->from)
      return;
    placement_.moves[record.lsn()] = *std::exchange(pending_move_, std::nullopt);
    forget_roles();
  }
}

void Scanner::end_transaction(const Record& record, bool committed) {
  const XactEnd end = parse_xact_end(record);
  handler_.ended(end, record.lsn(), committed);
  const bool foreign = (end.database != Oid{} && end.database != placement_.database) ||
                       (!foreign_xids_.empty() && foreign_xids_.erase(end.xid) != 0);
  if (!copies_.empty()) pass_on_values(end, record.lsn(), committed);
  if (committed && !foreign) {
    ending_.clear();
    if (ChangeLog* log = open_.find(end.xid)) ending_.push_back(log);
    for (const Xid xid : end.subxids) {
      if (ChangeLog* log = open_.find(xid)) ending_.push_back(log);
    }
    const FullXid xid = widen(end.xid, near_xid_);
    CommittedTransaction transaction{
        .xid = xid,
        .lsn = record.lsn(),
        .raw = record.raw(),
        .record = end,
        .partial = xid < options_.start.horizon,
        .changes_catalog = std::ranges::any_of(ending_, &ChangeLog::changes_catalog),
        .lacks_catalog_tuple = std::ranges::any_of(ending_, &ChangeLog::lacks_catalog_tuple),
        .changes = {open_, ending_}};
    handler_.commit(transaction);
    if (halted_) return;
  }
  close(end.xid, committed);
  for (const Xid xid : end.subxids) close(xid, committed);
  for (const RelFile file : end.dropped_files) forget_file(file, record.lsn(), /*dropped=*/true);
}

// The original of a copy is among the files that its transaction drops.
void Scanner::pass_on_values(const XactEnd& end, Lsn lsn, bool committed) {
  std::erase_if(copies_, [&](const auto& entry) {
    const auto& [copy, xid] = entry;
    if (xid != end.xid && std::find(end.subxids.begin(), end.subxids.end(), xid) == end.subxids.end())
      return false;
    for (const RelFile file : end.dropped_files) {
      if (committed && file.database == placement_.database)
        options_.toast->pass_on(placement_.local(file, lsn), copy);
    }
    return true;
  });
}

void Scanner::close(Xid xid, bool committed) {
  const ChangeLog* const log = open_.find(xid);
  if (log == nullptr) return;
  for (const ChangeLog::ToastRun& run : committed ? log->toast_removed : log->toast_added) {
    for (std::uint32_t i = 0; i < run.count; ++i)
      options_.toast->forget({run.first.file, Oid{raw(run.first.value) + i}});
  }
  open_.close(xid);
}

void Scanner::abandon_unless(const std::function<bool(Xid, const ChangeLog&)>& survives) {
  for (const Xid xid : open_.xids()) {
    if (!survives(xid, *open_.find(xid))) close(xid, /*committed=*/false);
  }
}

void Scanner::forget_file(const RelFile& file, Lsn lsn, bool dropped) {
  if (file.database != placement_.database) return;
  files_.erase(file);
  last_state_ = nullptr;
  pages_.forget(placement_.local(file, lsn));
  if (dropped && options_.toast != nullptr) options_.toast->forget(placement_.local(file, lsn));
}

void Scanner::forget_roles() {
  if (!files_.empty()) files_ = {};
  last_state_ = nullptr;
}

StartPoint Scanner::restart_point() {
  const Lsn oldest = open_.oldest();
  while (redo_points_.size() > kSpareRedoPoints + 1 && redo_points_[kSpareRedoPoints + 1] <= oldest)
    redo_points_.pop_front();
  // What a later run misses of a transaction above the horizon is only what this run skipped.
  return {redo_points_.front(), options_.start.horizon};
}

}  // namespace walsift
