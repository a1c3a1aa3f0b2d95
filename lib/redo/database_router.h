// Shares out the records of one reader among databases, so that each has a Scanner of its own.
//
// A transaction belongs to one database, but its commit record seldom names it, so the router remembers
// where each xid wrote. It feeds the databases one at a time, in such a way that whatever they give out for
// their commits comes in the order of the WAL.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <unordered_map>

#include "pg/record/xact.h"
#include "wal/index/wal_index.h"

namespace walsift {

// Those of the chunk's records that lie from `start` up to `end`; null if there are none.
std::shared_ptr<const RecordChunk> records_between(const std::shared_ptr<const RecordChunk>& chunk, Lsn start,
                                                   Lsn end);

// The database in which each open xid has written. Xids are dense, so it keeps them in pages.
class XidOwners {
 public:
  void note(Xid xid, Oid database);
  Oid find(Xid xid) const;  // 0 if it is not known
  void forget(Xid xid);
  void forget_before(Xid oldest);

 private:
  static constexpr std::uint32_t kPageSize = 128;
  struct Page {
    std::array<Oid, kPageSize> owners{};
    std::uint32_t used = 0;
  };

  std::unordered_map<std::uint32_t, Page> pages_;
};

class DatabaseRouter {
 public:
  using Feed = std::function<void(const std::shared_ptr<const RecordChunk>&)>;

  struct Options {
    StartPoint start;
    FullXid near_xid{};
    // With an index, the router reads back once for the transactions that wrote only before the start. The
    // commit of one that is older than the WAL then goes to every database. Without, it goes to none.
    WalIndex* index = nullptr;
    // Sees each record before it is routed. It may call `flush`, `add` and `remove`.
    std::function<void(const Record&)> observe;
  };

  DatabaseRouter(const WalSource& wal, Options options) : wal_(wal), options_(std::move(options)) {}

  // For the reader whose chunks it is to take.
  ReadOptions read_options(Lsn start, Lsn end) const;

  // Whether it may have written before the start. The router must then see where it writes, in any database.
  bool is_older_than_start(Xid xid) const {
    return xid != Xid{} && widen(xid, options_.near_xid) < options_.start.horizon;
  }

  void add(Oid database, Feed feed);
  // Call `flush` first.
  void remove(Oid database) { routes_.erase(database); }

  // When it returns, every database has been fed its part.
  void take(const std::shared_ptr<const RecordChunk>& chunk);
  // Feeds what has been routed so far.
  void flush();

 private:
  struct Route {
    Feed feed;
    std::vector<RawRecord> waiting;
  };

  void route();
  void route_write(Oid database, bool gives_out = false);
  void route_xact();
  void route_end(const XactEnd& end, bool commits);
  Oid owner_of(Xid xid, Packed<Xid> subxids) const;
  void learn_earlier_owners(FullXid xid);

  void send(Oid database, bool gives_out);
  void send_to_all(bool gives_out);
  void queue(Route& route, bool gives_out);
  void feed(Route& route);

  const WalSource& wal_;
  Options options_;
  XidOwners owners_;
  std::map<Oid, Route> routes_;

  std::shared_ptr<const RecordChunk> chunk_;
  Record record_;
  std::vector<Route*> unfed_;
  Route* speaker_ = nullptr;  // the only one whose waiting records can make it give something out
};

}  // namespace walsift
