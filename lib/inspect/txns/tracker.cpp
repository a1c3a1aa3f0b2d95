#include "inspect/txns/tracker.h"

#include <algorithm>

#include "pg/record/heap.h"
#include "pg/record/standby.h"
#include "pg/record/xlog.h"

namespace walsift {

void TransactionTracker::take(RawRecord raw_record) {
  const Rmgr rmgr = raw_record.rmgr();
  const Xid xid = raw_record.xid();
  if (rmgr > Rmgr::kHeap && xid == last_xid_ && last_open_ != nullptr) {  // indexes, mostly
    last_open_->size += raw_record.size();
    return;
  }
  record_.decode(raw_record, wal_.major());
  if (xid != Xid{}) {
    Open& writer = count(xid, raw_record);
    writer.parent = record_.top_xid().value_or(writer.parent);
    writer.activity.take_effects(record_, catalog_);
  }
  switch (rmgr) {
    case Rmgr::kTransaction: take_xact(record_); break;
    case Rmgr::kXlog: take_xlog(record_); break;
    case Rmgr::kStandby: take_running(record_); break;
    case Rmgr::kHeap: note_shared_row(record_); break;
    default: break;
  }
}

TransactionTracker::Open& TransactionTracker::open(Xid xid) {
  if (last_open_ != nullptr && xid == last_xid_) return *last_open_;
  const auto [entry, is_new] = open_.try_emplace(xid);
  if (is_new) untimed_.push_back(xid);
  last_xid_ = xid;
  last_open_ = &entry->second;
  return entry->second;
}

TransactionTracker::Open& TransactionTracker::count(Xid xid, RawRecord raw_record) {
  Open& writer = open(xid);
  writer.first_lsn = std::min(writer.first_lsn, raw_record.lsn);
  writer.size += raw_record.size();
  return writer;
}

void TransactionTracker::fold(Xid subxid, Open& top) {
  const auto found = open_.find(subxid);
  if (found == open_.end() || &found->second == &top) return;
  Open& part = found->second;
  top.first_lsn = std::min(top.first_lsn, part.first_lsn);
  top.begun_by = std::min(top.begun_by, part.begun_by);
  top.size += part.size;
  top.activity.absorb(std::move(part.activity));
  open_.erase(found);
  last_open_ = nullptr;
}

void TransactionTracker::fold_all(Packed<Xid> subxids, Open& top) {
  top.subxids.assign(subxids.begin(), subxids.end());
  for (const Xid subxid : subxids) fold(subxid, top);
}

void TransactionTracker::note_time(Timestamp time) {
  latest_time_ = std::max(latest_time_, time);
  for (const Xid xid : untimed_) {
    if (const auto found = open_.find(xid); found != open_.end())
      found->second.begun_by = std::min(found->second.begun_by, latest_time_);
  }
  untimed_.clear();
}

void TransactionTracker::take_xact(const Record& record) {
  const XactOp op = xact_op(record.info());
  if (is_commit(op) || is_abort(op)) take_end(record);
  if (op == XactOp::kPrepare) take_prepare(record);
  if (op == XactOp::kAssignment) {
    const XactAssignment assignment = parse_xact_assignment(record);
    for (const Xid subxid : assignment.subxids) {
      if (const auto found = open_.find(subxid); found != open_.end()) found->second.parent = assignment.top;
    }
  }
}

void TransactionTracker::take_end(const Record& record) {
  const XactEnd end = parse_xact_end(record);
  const bool commits = is_commit(xact_op(record.info()));
  Open& top = end.prepared_xid ? count(end.xid, record.raw()) : open(end.xid);
  fold_all(end.subxids, top);
  note_time(end.time);
  if (!commits && top.parent != Xid{}) {  // a savepoint that was rolled back leaves only its size
    top.activity = {};
    fold(end.xid, open(top.parent));
    return;
  }
  Transaction transaction{
      .outcome = commits ? Fate::kCommitted : Fate::kAborted, .lsn = record.lsn(), .time = end.time};
  if (!end.gid.empty()) transaction.gid = end.gid;
  std::vector<RelFile> dropped;
  if (commits) std::copy(end.dropped_files.begin(), end.dropped_files.end(), std::back_inserter(dropped));
  finish(end.xid, std::move(transaction), dropped);
}

void TransactionTracker::take_prepare(const Record& record) {
  const XactPrepare prepare = parse_xact_prepare(record);
  Open& top = open(prepare.xid);
  fold_all(prepare.subxids, top);
  note_time(prepare.time);
  Prepared& prepared = prepared_[prepare.xid] = {std::string(prepare.gid), record.lsn(), prepare.time};
  for (const RelFile file : prepare.files_dropped_on_commit) prepared.files_to_drop.push_back(file);
}

void TransactionTracker::take_xlog(const Record& record) {
  const XlogOp op = xlog_op(record.info());
  if (op == XlogOp::kRestorePoint) note_time(parse_restore_point(record).time);
  // A crash writes no abort records, and only prepared transactions outlive it.
  if (op == XlogOp::kCheckpointShutdown || op == XlogOp::kEndOfRecovery) {
    abandon(record.lsn(), [&](Xid xid) { return !prepared_.contains(xid) && !is_partial(xid); });
  }
  if (!is_checkpoint(op)) return;
  // Its time is that of its redo point, cut down to a whole second.
  const Checkpoint checkpoint = parse_checkpoint(record);
  latest_time_ = std::max(latest_time_, checkpoint.time);
  for (auto& [xid, writer] : open_) {
    if (writer.first_lsn < checkpoint.redo)
      writer.begun_by = std::min(writer.begun_by, checkpoint.time + kMicrosPerSecond);
  }
}

void TransactionTracker::take_running(const Record& record) {
  if (standby_op(record.info()) != StandbyOp::kRunningXacts) return;
  const RunningXacts running = parse_running_xacts(record);
  abandon(record.lsn(), [&](Xid xid) { return precedes(xid, running.oldest_running_xid); });
  if (const auto ended = std::exchange(ended_early_, std::nullopt)) {
    for (const Xid xid : running.xids) {
      if (is_partial(xid) && !ended->contains(xid)) open(xid);
    }
  }
  past_horizon_ = past_horizon_ || !is_partial(running.oldest_running_xid);
}

// DROP DATABASE first marks the database's row as invalid, in place and often before it has an xid.
void TransactionTracker::note_shared_row(const Record& record) {
  if (record.blocks().empty() || record.blocks().front().file.database != Oid{}) return;
  const BlockRef& block = record.blocks().front();
  if (heap_op(record.info()) == HeapOp::kInplace) {
    overwritten_[{block.file.number, {block.number, parse_heap_inplace(record)}}] = record.lsn();
  } else if (heap_op(record.info()) == HeapOp::kDelete && record.xid() != Xid{}) {
    const auto mark =
        overwritten_.extract({block.file.number, {block.number, parse_heap_delete(record).offset}});
    if (mark) open(record.xid()).first_lsn = std::min(open(record.xid()).first_lsn, mark.mapped());
  }
}

void TransactionTracker::abandon(Lsn lsn, const std::function<bool(Xid)>& is_gone) {
  for (const Xid xid : top_level_xids(is_gone)) finish(xid, {.outcome = Fate::kAborted, .lsn = lsn}, {});
}

void TransactionTracker::report_unended() {
  for (const Xid xid : top_level_xids([](Xid) { return true; })) {
    if (const auto node = prepared_.extract(xid)) {
      const Prepared& prepared = node.mapped();
      finish(xid,
             {.outcome = Fate::kPrepared, .lsn = prepared.lsn, .time = prepared.time, .gid = prepared.gid},
             prepared.files_to_drop);
    } else {
      finish(xid, {.outcome = Fate::kOpen}, {});
    }
  }
}

// Folds in the subtransactions whose parent is known.
std::vector<Xid> TransactionTracker::top_level_xids(const std::function<bool(Xid)>& is_wanted) {
  std::vector<std::pair<Xid, Xid>> children;
  for (const auto& [xid, writer] : open_) {
    if (writer.parent != Xid{} && is_wanted(xid) && is_wanted(writer.parent))
      children.emplace_back(xid, writer.parent);
  }
  for (const auto& [child, parent] : children) {
    open(parent).subxids.push_back(child);
    fold(child, open(parent));
  }
  std::vector<Xid> xids;
  for (const auto& [xid, writer] : open_) {
    if (is_wanted(xid)) xids.push_back(xid);
  }
  if (xids.empty()) return xids;
  std::ranges::sort(
      xids, {}, [near = raw(xids.front())](Xid xid) { return static_cast<std::int32_t>(raw(xid) - near); });
  return xids;
}

bool TransactionTracker::is_partial(Xid xid) const {
  return !past_horizon_ && (horizon_ == kMaxFullXid || precedes(xid, narrow(horizon_)));
}

void TransactionTracker::finish(Xid xid, Transaction transaction, std::span<const RelFile> dropped) {
  const auto node = open_.extract(xid);
  last_open_ = nullptr;
  if (ended_early_ && horizon_ != kMaxFullXid && is_partial(xid)) ended_early_->insert(xid);
  if (!prepared_.empty()) {
    if (const auto prepared = prepared_.extract(xid)) transaction.gid = prepared.mapped().gid;
  }
  if (transaction.has_ended() && transaction.lsn < start_) return;

  Open& writer = node.mapped();
  transaction.xid = xid;
  transaction.partial = is_partial(xid);
  if (writer.first_lsn != kMaxLsn) transaction.first_lsn = writer.first_lsn;
  transaction.size = writer.size;
  transaction.subxids = std::move(writer.subxids);
  const std::optional<Timestamp> until = transaction.has_ended() ? transaction.time : latest_time_;
  if (until > writer.begun_by && __builtin_sub_overflow(*until, writer.begun_by, &transaction.min_duration))
    transaction.min_duration = 0;
  if (transaction.outcome == Fate::kCommitted) {
    // Recovery removes a database when it meets the record, without waiting for the commit.
    transaction.stop_lsn = writer.activity.drops_database() ? writer.first_lsn : transaction.lsn.value();
    transaction.timeline = wal_.lineage.timeline_at(transaction.stop_lsn);
  }
  writer.activity.describe(dropped, catalog_, transaction);
  report_(std::move(transaction));
}

}  // namespace walsift
