// Passes the records of one reader on to the scanners of several databases, each on a thread of its own.
//
// It holds a window of the latest WAL, shared out by database. A scanner whose position lies in the window
// takes its records from there, and any other reads for itself until it does. So a database that goes back,
// reloads a table or fails costs the others nothing: the reader waits for it only for a moment.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "wal/wal_source.h"

namespace walsift {

class RecordFeed {
 public:
  using Chunks = std::vector<std::shared_ptr<const RecordChunk>>;

  // The WAL that follows the stretch before, as DatabaseRouter has shared it out.
  struct Stretch {
    Lsn end;
    std::uint64_t listing = 0;  // the archive's, when it was read
    std::map<Oid, Chunks> records;
  };

  // What a scanner is to do next.
  struct Offer {
    enum class Kind : std::uint8_t {
      kRecords,    // all of its database's up to `until`, and perhaps earlier ones; none after a wait
      kReadAlone,  // up to `until`
      kEndOfWal,   // until its archive is refreshed
    };
    Kind kind{};
    Lsn until;
    Chunks records;
  };

  // A scanner that holds up another one gets `patience`.
  RecordFeed(std::size_t memory, std::chrono::seconds patience) : memory_(memory), patience_(patience) {}

  // For the reader.

  // Empties the window. The next stretch begins at `start`.
  void begin(const Lineage& lineage, Lsn start);
  // The stretches have all records of the database from `since` on.
  void serve(Oid database, Lsn since);
  // Waits for room, but no longer than until `stop`.
  void add(Stretch stretch, const std::atomic<bool>& stop);
  // Whether it has read all that there is, for now.
  void set_resting(bool is_resting);
  // No more will come.
  void close();

  // For the scanners.

  // Waits a moment if the reader is about to get there. `polls` is whether it may be told kEndOfWal.
  Offer take(const WalSource& wal, Oid database, Lsn position, bool polls);
  // For a scanner that was just told kEndOfWal; otherwise false at once. Sleeps until `deadline`, until the
  // reader would have to wait for it, or, if it is `eager`, until there are records for it.
  bool rest(Oid database, std::chrono::steady_clock::time_point deadline, bool eager);
  // Whether the reader is to wait for the database's scanner. Taking records says so too.
  void set_awaited(Oid database, bool is_awaited);

 private:
  struct Held {
    Lsn begin;
    Stretch stretch;

    std::uint64_t memory() const;
  };
  struct Taker {
    Lsn since, position;
    bool is_awaited = true;
    bool is_at_end = false, is_eager = false;
    std::condition_variable roused;
  };

  bool must_rise(Oid database, const Taker& taker) const;
  Offer offer_records(const WalSource& wal, Oid database, Lsn position, bool polls);
  void make_room(std::unique_lock<std::mutex>& lock, const std::atomic<bool>& stop);

  const std::size_t memory_;
  const std::chrono::seconds patience_;
  std::mutex mutex_;
  std::condition_variable added_, taken_;
  Lineage lineage_;
  std::deque<Held> window_;
  std::uint64_t held_ = 0;
  Lsn head_;  // where the next stretch begins
  bool is_resting_ = false, is_closed_ = false;
  std::map<Oid, Taker> takers_;
};

}  // namespace walsift
