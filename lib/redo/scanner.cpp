// What the scanner does with the records that end transactions and checkpoint intervals.

#include "redo/scanner.h"

#include <algorithm>

#include "base/memory_shares.h"
#include "pg/record/database.h"
#include "pg/record/message.h"
#include "pg/record/standby.h"
#include "pg/record/storage.h"
#include "pg/record/xlog.h"
#include "redo/database_router.h"
#include "redo/record_feed.h"

namespace walsift {
namespace {

// After a promotion, pages may have been logged last before the latest redo point.
constexpr std::size_t kSpareRedoPoints = 2;
constexpr std::size_t kMemoryPerAppend = 4096;  // about 100,000 inserts with the default budget
// More chunks than redo runs ahead, so a new TOAST file is known as such before it would lose pages.
constexpr std::size_t kMinAppendLimit = 1024;

RedoOptions redo_options(const WalSource& wal, const DatabaseLocation& placement,
                         const ScanOptions& options) {
  return {.sizes = options.sizes.value_or(RedoSizes::fitting(wal.pool.threads(), wal.memory)),
          .start = options.start.lsn,
          .database = placement.templates.empty() ? placement.database : Oid{},
          .append_limit =
              options.spares_memory ? std::max(wal.memory / kMemoryPerAppend, kMinAppendLimit) : SIZE_MAX};
}

}  // namespace

Scanner::Scanner(const WalSource& wal, DatabaseLocation& placement, const ScanOptions& options,
                 ScanHandler& handler)
    : wal_(wal),
      placement_(placement),
      options_(options),
      handler_(handler),
      near_xid_(options.near_xid),
      redo_points_{options.start.lsn},
      open_(kTransactionShare.of(wal.memory)),
      redo_(wal.major(), wal.pool, redo_options(wal, placement, options), *this) {}

void Scanner::run(Lsn end) {
  redo_.drain();
  while (!redo_.is_stopped() && position() < end) {
    if (options_.feed == nullptr) return read_alone(end);
    if (!take_from_feed(end)) return;
  }
}

// Returns false at the end of the WAL.
bool Scanner::take_from_feed(Lsn end) {
  using Kind = RecordFeed::Offer::Kind;
  const Lsn start = position();
  const bool polls = options_.polling && end == kMaxLsn && start >= options_.wal_reaches;
  const RecordFeed::Offer offer = options_.feed->take(wal_, placement_.database, start, polls);
  if (offer.kind == Kind::kEndOfWal) return false;
  const Lsn until = std::min(offer.until, end);
  if (offer.kind == Kind::kReadAlone) {
    read_alone(until);
    if (reader_.value().end_of_wal()) return false;
  }
  reader_.reset();
  for (const auto& chunk : offer.records) {
    if (const auto part = records_between(chunk, start, until)) redo_.feed(part);
  }
  redo_.drain();
  if (redo_.is_stopped()) return false;
  passed_ = until;
  pause();
  return true;
}

void Scanner::read_alone(Lsn end) {
  if (!reader_ || end != reader_end_) {
    ReadOptions read =
        wal_.read_options(position(), end,
                          {Rmgr::kXlog, Rmgr::kTransaction, Rmgr::kStorage, Rmgr::kDatabase, Rmgr::kMultiXact,
                           Rmgr::kRelMap, Rmgr::kStandby, Rmgr::kHeap2, Rmgr::kHeap});
    read.rmgrs.set(static_cast<std::size_t>(Rmgr::kLogicalMessage), options_.messages);
    read.polling = options_.polling;
    // A later reader would not know what the first has handed out.
    read.skips_idle_ends = options_.skips_idle_ends && position() == options_.start.lsn;
    read.prepare = redo_.preparer();
    read.follows = [this](const TouchedFile& file, Lsn lsn) { return redo_.follows(file, lsn); };
    reader_.emplace(wal_.archive, std::move(read), wal_.pool);
    reader_end_ = end;
  }
  redo_.read(*reader_);
}

void Scanner::feed(const std::shared_ptr<const RecordChunk>& chunk) {
  reader_.reset();
  redo_.feed(chunk);
}

void Scanner::halt() {
  halted_ = true;
  redo_.halt();
}

void Scanner::pause() {
  open_.return_blocks();
  handler_.pause();
}

void Scanner::take_record(const Record& record) {
  if (!record.blocks().empty()) take_unfollowed(record);
  switch (record.rmgr()) {
    case Rmgr::kHeap:
    case Rmgr::kHeap2: return;
    case Rmgr::kTransaction: take_xact(record); return;
    case Rmgr::kLogicalMessage: take_message(record); return;
    case Rmgr::kStorage: take_storage(record); break;
    case Rmgr::kXlog: take_xlog(record); break;
    case Rmgr::kDatabase: take_database(record); break;
    case Rmgr::kStandby:
      if (standby_op(record.info()) == StandbyOp::kRunningXacts) {
        const Xid oldest = parse_running_xacts(record).oldest_running_xid;
        abandon_unless([&](const ChangeLog& log) { return !precedes(log.xid, oldest); });
      }
      break;
    default: break;
  }
  handler_.observe(record);
}

void Scanner::take_xlog(const Record& record) {
  const XlogOp op = xlog_op(record.info());
  if (is_checkpoint(op)) take_checkpoint(record);
  if (op == XlogOp::kFpwChange) full_page_writes_ = parse_fpw_change(record);
  // A crash writes no abort records, and only prepared transactions outlive it.
  if (op == XlogOp::kCheckpointShutdown || op == XlogOp::kEndOfRecovery) {
    abandon_unless([](const ChangeLog& log) { return log.prepared; });
  }
}

void Scanner::take_checkpoint(const Record& record) {
  const Checkpoint checkpoint = parse_checkpoint(record);
  near_xid_ = checkpoint.next_xid;
  full_page_writes_ = full_page_writes_ && checkpoint.full_page_writes;
  if (checkpoint.redo <= redo_points_.back()) return;
  redo_points_.push_back(checkpoint.redo);
  if (full_page_writes_ && checkpoint.redo > options_.keep_pages_until) {
    has_forgotten_pages_ |= redo_.forget_unchanged_since(checkpoint.redo);
  }
}

void Scanner::take_message(const Record& record) {
  constexpr std::size_t kMessagePartSize = 32 << 10;  // a log has 16 bits for a tuple's size
  if (!options_.messages) return;
  const MessageRecord message = parse_message(record.main());
  if (message.database != placement_.database) return;
  if (!message.is_transactional) return handler_.lone_message(record);
  for (Bytes rest = record.main(); !rest.empty();) {
    const Bytes part = rest.first(std::min(rest.size(), kMessagePartSize));
    rest = rest.subspan(part.size());
    const auto kind = rest.empty() ? PendingChange::Kind::kMessageEnd : PendingChange::Kind::kMessagePart;
    open_.append(open_.open(record.xid(), record.lsn()), {.lsn = record.lsn(), .kind = kind, .after = part});
  }
}

void Scanner::take_xact(const Record& record) {
  const XactOp op = xact_op(record.info());
  if (is_commit(op) || is_abort(op)) end_transaction(record, is_commit(op));
  if (op == XactOp::kAssignment) {
    const XactAssignment assignment = parse_xact_assignment(record);
    open_.adopt(assignment.top, assignment.subxids, record.lsn());
  }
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
    if (placement_.holds(create.file, record.lsn())) last_created_ = {create.file, record.xid()};
    if (create.fork == Fork::kMain) forget_file(create.file, record.lsn(), /*dropped=*/false);
  } else if (storage_op(record.info()) == StorageOp::kTruncate) {
    const StorageTruncate truncate = parse_storage_truncate(record);
    if (truncate.blocks != 0 || record.xid() == Xid{} || (truncate.flags & StorageTruncate::kMainFork) == 0)
      return;
    if (!placement_.holds(truncate.file, record.lsn())) return;
    const FileUse& use = own_file(truncate.file, record.lsn());
    if (FileRole{use.tag} != FileRole::kUnknown) return;
    open_.append(open_.open(record.xid(), record.lsn()),
                 {.lsn = record.lsn(), .file = use.file, .kind = PendingChange::Kind::kEmptyFile});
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
  ending_.clear();
  if (ChangeLog* log = open_.find(end.xid)) ending_.push_back(log);
  for (const Xid xid : end.subxids) {
    if (ChangeLog* log = open_.find(xid)) ending_.push_back(log);
  }
  if (committed && !foreign) {
    const FullXid xid = widen(end.xid, near_xid_);
    CommittedTransaction transaction{
        .xid = xid,
        .lsn = record.lsn(),
        .raw = record.raw(),
        .record = end,
        .partial = xid < options_.start.horizon,
        .changes_catalog = std::ranges::any_of(ending_, &ChangeLog::changes_catalog),
        .lacks_catalog_tuple = std::ranges::any_of(ending_, &ChangeLog::lacks_catalog_tuple),
        .changes = {open_, ending_, end.subxids}};
    handler_.commit(transaction);
    if (halted_) return;
  }
  if (!ending_.empty() && ending_.front()->xid == end.xid) close(*ending_.front(), committed, end.subxids);
  for (std::size_t i = 0; i < end.subxids.size() && !ending_.empty(); ++i) {
    if (const ChangeLog* log = open_.find(end.subxids[i])) close(*log, committed);
  }
  for (const RelFile file : end.dropped_files) forget_file(file, record.lsn(), /*dropped=*/true);
}

// The original of a copy is among the files that its transaction drops.
void Scanner::pass_on_values(const XactEnd& end, Lsn lsn, bool committed) {
  std::erase_if(copies_, [&](const auto& entry) {
    const auto& [copy, xid] = entry;
    if (xid != end.xid && std::find(end.subxids.begin(), end.subxids.end(), xid) == end.subxids.end())
      return false;
    for (const RelFile file : end.dropped_files) {
      if (committed && placement_.holds(file, lsn))
        options_.toast->pass_on(placement_.local(file, lsn), copy);
    }
    return true;
  });
}

// Of the subtransactions that the log has adopted, only `subxids` can have committed.
void Scanner::close(const ChangeLog& log, bool committed, Packed<Xid> subxids) {
  const auto forget_values = [&](const std::vector<ChangeLog::ToastRun>& runs, bool if_committed) {
    for (const ChangeLog::ToastRun& run : runs) {
      if ((committed && (run.subxid == Xid{} || has_subxid(subxids, run.subxid))) != if_committed) continue;
      for (std::uint32_t i = 0; i < run.count; ++i)
        options_.toast->forget({run.first.file, Oid{raw(run.first.value) + i}});
    }
  };
  forget_values(log.toast_removed, true);
  forget_values(log.toast_added, false);
  open_.close(log.xid);
}

void Scanner::abandon_unless(const std::function<bool(const ChangeLog&)>& survives) {
  for (const Xid xid : open_.xids()) {
    if (const ChangeLog& log = *open_.find(xid); !survives(log)) close(log, /*committed=*/false);
  }
}

void Scanner::forget_file(const RelFile& file, Lsn lsn, bool dropped) {
  if (!placement_.holds(file, lsn)) return;
  files_.erase(file);
  redo_.forget(placement_.local(file, lsn));
  if (dropped && options_.toast != nullptr) options_.toast->forget(placement_.local(file, lsn));
}

void Scanner::forget_roles() {
  if (!files_.empty()) files_ = {};
}

StartPoint Scanner::restart_point() {
  const Lsn oldest = open_.oldest();
  while (redo_points_.size() > kSpareRedoPoints + 1 && redo_points_[kSpareRedoPoints + 1] <= oldest)
    redo_points_.pop_front();
  // What a later run misses of a transaction above the horizon is only what this run skipped.
  return {redo_points_.front(), options_.start.horizon};
}

}  // namespace walsift
