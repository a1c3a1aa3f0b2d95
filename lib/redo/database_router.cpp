#include "redo/database_router.h"

#include <algorithm>
#include <utility>

#include "pg/record/database.h"
#include "pg/record/message.h"
#include "pg/record/relmap.h"
#include "pg/record/standby.h"
#include "pg/record/storage.h"
#include "pg/record/xlog.h"

namespace walsift {
namespace {

struct ChunkPart : RecordChunk {
  std::shared_ptr<const RecordChunk> whole;
  std::vector<RawRecord> chosen;
};

Oid database_of_storage(const Record& record) {
  const StorageOp op = storage_op(record.info());
  if (op == StorageOp::kCreate) return parse_storage_create(record).file.database;
  return op == StorageOp::kTruncate ? parse_storage_truncate(record).file.database : Oid{};
}

// A scanner is concerned with the records that make or move its database, and with the drop of the old
// files after a move, which has no xid.
Oid database_placed_by(const Record& record) {
  const DatabaseOp op = database_op(record);
  if (op == DatabaseOp::kDrop) return record.xid() == Xid{} ? parse_database_drop(record).database : Oid{};
  return op != DatabaseOp::kUnknown ? parse_database_create(record).database : Oid{};
}

}  // namespace

std::shared_ptr<const RecordChunk> records_between(const std::shared_ptr<const RecordChunk>& chunk, Lsn start,
                                                   Lsn end) {
  const std::span<const RawRecord> all = chunk->records;
  if (all.front().lsn >= start && all.back().lsn < end) return chunk;
  const auto first = std::ranges::lower_bound(all, start, {}, &RawRecord::lsn);
  const auto last = std::ranges::lower_bound(all, end, {}, &RawRecord::lsn);
  if (first >= last) return nullptr;
  const auto part = std::make_shared<ChunkPart>();
  part->whole = chunk;
  part->records = {first, last};
  part->file = chunk->file;
  return part;
}

void XidOwners::note(Xid xid, Oid database) {
  if (xid == Xid{} || database == Oid{}) return;
  Page& page = pages_[raw(xid) / kPageSize];
  if (std::exchange(page.owners.at(raw(xid) % kPageSize), database) == Oid{}) ++page.used;
}

Oid XidOwners::find(Xid xid) const {
  const auto page = pages_.find(raw(xid) / kPageSize);
  return page == pages_.end() ? Oid{} : page->second.owners.at(raw(xid) % kPageSize);
}

void XidOwners::forget(Xid xid) {
  const auto page = pages_.find(raw(xid) / kPageSize);
  if (page == pages_.end() || std::exchange(page->second.owners.at(raw(xid) % kPageSize), Oid{}) == Oid{})
    return;
  if (--page->second.used == 0) pages_.erase(page);
}

void XidOwners::forget_before(Xid oldest) {
  std::erase_if(pages_, [oldest](const auto& page) {
    return precedes(Xid{page.first * kPageSize + kPageSize - 1}, oldest);
  });
}

ReadOptions DatabaseRouter::read_options(Lsn start, Lsn end) const {
  return wal_.read_options(
      start, end,
      {Rmgr::kXlog, Rmgr::kTransaction, Rmgr::kStorage, Rmgr::kDatabase, Rmgr::kMultiXact, Rmgr::kRelMap,
       Rmgr::kStandby, Rmgr::kHeap2, Rmgr::kHeap, Rmgr::kLogicalMessage});
}

void DatabaseRouter::add(Oid database, Feed feed) { routes_[database].feed = std::move(feed); }

void DatabaseRouter::take(const std::shared_ptr<const RecordChunk>& chunk) {
  chunk_ = chunk;
  for (const RawRecord raw_record : chunk->records) {
    wal_.visit_record(*chunk, raw_record, record_, [this](const Record& record) {
      if (options_.observe) options_.observe(record);
      route();
    });
  }
  flush();
  chunk_.reset();
}

void DatabaseRouter::flush() {
  if (speaker_ != nullptr) feed(*std::exchange(speaker_, nullptr));
  for (Route* const route : std::exchange(unfed_, {})) feed(*route);
}

void DatabaseRouter::route() {
  const bool is_xlog = record_.rmgr() == Rmgr::kXlog;
  if (!record_.blocks().empty()) {
    // A page that is replaced by an image is a gap.
    route_write(record_.blocks().front().file.database, is_xlog && xlog_op(record_.info()) == XlogOp::kFpi);
    return;
  }
  switch (record_.rmgr()) {
    case Rmgr::kTransaction: route_xact(); break;
    case Rmgr::kStorage: route_write(database_of_storage(record_)); break;
    case Rmgr::kRelMap: send(parse_relmap_update(record_).database, false); break;
    case Rmgr::kDatabase: send(database_placed_by(record_), false); break;
    case Rmgr::kLogicalMessage: {
      const MessageRecord message = parse_message(record_.main());
      route_write(message.database, !message.is_transactional);
      break;
    }
    case Rmgr::kXlog:
      if (is_checkpoint(xlog_op(record_.info()))) options_.near_xid = parse_checkpoint(record_).next_xid;
      send_to_all(true);
      break;
    case Rmgr::kStandby:
      if (standby_op(record_.info()) != StandbyOp::kRunningXacts) break;
      owners_.forget_before(parse_running_xacts(record_).oldest_running_xid);
      send_to_all(false);
      break;
    default: break;
  }
}

void DatabaseRouter::route_write(Oid database, bool gives_out) {
  owners_.note(record_.xid(), database);
  send(database, gives_out);
}

void DatabaseRouter::route_xact() {
  const XactOp op = xact_op(record_.info());
  if (is_commit(op) || is_abort(op)) {
    route_end(parse_xact_end(record_), is_commit(op));
  } else if (op == XactOp::kPrepare) {
    const XactPrepare prepare = parse_xact_prepare(record_);
    owners_.note(prepare.xid, prepare.database);
    send(prepare.database, false);
  } else if (op == XactOp::kAssignment) {
    const XactAssignment assignment = parse_xact_assignment(record_);
    send(owner_of(assignment.top, assignment.subxids), false);
  }
}

// CREATE DATABASE writes in one database and commits in another.
void DatabaseRouter::route_end(const XactEnd& end, bool commits) {
  Oid owner = owner_of(end.xid, end.subxids);
  const FullXid xid = widen(end.xid, options_.near_xid);
  if (commits && owner == Oid{} && end.database == Oid{} && options_.index != nullptr &&
      xid < options_.start.horizon) {
    learn_earlier_owners(xid);
    owner = owner_of(end.xid, end.subxids);
    if (owner == Oid{} && xid < options_.start.horizon) send_to_all(true);
  }
  send(owner, commits);
  if (end.database != owner) send(end.database, commits);
  owners_.forget(end.xid);
  for (const Xid subxid : end.subxids) owners_.forget(subxid);
}

Oid DatabaseRouter::owner_of(Xid xid, Packed<Xid> subxids) const {
  Oid owner = owners_.find(xid);
  for (std::size_t i = 0; owner == Oid{} && i < subxids.size(); ++i) owner = owners_.find(subxids[i]);
  return owner;
}

void DatabaseRouter::learn_earlier_owners(FullXid xid) try {
  const StartPoint earlier = options_.index->before(options_.start.lsn, xid);
  if (earlier.lsn >= options_.start.lsn) return;
  wal_.for_each_record(earlier.lsn, options_.start.lsn, {Rmgr::kTransaction, Rmgr::kHeap2, Rmgr::kHeap},
                       [this](const Record& record) {
                         const XactOp op = xact_op(record.info());
                         if (!record.blocks().empty()) {
                           owners_.note(record.xid(), record.blocks().front().file.database);
                         } else if (record.rmgr() == Rmgr::kTransaction && (is_commit(op) || is_abort(op))) {
                           owners_.forget(record.xid());
                         }
                         return true;
                       });
  options_.start = earlier;
} catch (const WalError& damage) {
  options_.index->avoid(damage.lsn);  // each database then declares what it lacks
}

void DatabaseRouter::send(Oid database, bool gives_out) {
  if (const auto found = routes_.find(database); found != routes_.end()) queue(found->second, gives_out);
}

void DatabaseRouter::send_to_all(bool gives_out) {
  for (auto& [database, route] : routes_) queue(route, gives_out);
}

void DatabaseRouter::queue(Route& route, bool gives_out) {
  if (gives_out && speaker_ != &route) {
    if (Route* const earlier = std::exchange(speaker_, &route)) feed(*earlier);
  }
  if (route.waiting.empty()) unfed_.push_back(&route);
  route.waiting.push_back(record_.raw());
}

void DatabaseRouter::feed(Route& route) {
  if (route.waiting.empty()) return;
  const auto part = std::make_shared<ChunkPart>();
  part->whole = chunk_;
  part->chosen = std::exchange(route.waiting, {});
  part->records = part->chosen;
  part->file = chunk_->file;
  route.feed(part);
}

}  // namespace walsift
