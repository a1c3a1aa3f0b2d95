// Finds places in the WAL by its checkpoints and commits. These come out of the summaries, so only what no
// pass has seen yet is read, and that once.
#pragma once

#include <map>
#include <optional>

#include "wal/wal_source.h"

namespace walsift {

inline constexpr FullXid kMaxFullXid{INT64_MAX};

// A place to start decoding from.
struct StartPoint {
  Lsn lsn;
  // A transaction with a lower xid may have records before `lsn`. kMaxFullXid if nothing is known.
  FullXid horizon = kMaxFullXid;
};

// Where in [start, end) to begin reading for the first commit at or after `time`. It takes a few probes.
Lsn place_well_before(Timestamp time, Lsn start, Lsn end, const WalSource& wal);

class WalIndex {
 public:
  struct FirstRedo {
    StartPoint point;
    std::uint64_t commits_before = 0;
  };

  // `near_xid` gives the epoch of xids where no checkpoint does.
  WalIndex(const WalSource& wal, FullXid near_xid) : wal_(wal), near_xid_(near_xid) {}

  // The first redo point at or after `floor`.
  std::optional<FirstRedo> first_redo(Lsn floor);

  // The latest redo point at or before `lsn` whose horizon is not above `xid`. Failing that, the `origin`.
  StartPoint before(Lsn lsn, FullXid xid = kMaxFullXid);
  // The oldest transaction that was running at the last checkpoint before `lsn`, as far as that tells.
  FullXid oldest_running(Lsn lsn);
  // `count` redo points before `lsn`, or as many as there are.
  StartPoint back(Lsn lsn, unsigned count);
  // Where the sound, unbroken WAL that leads up to `lsn` begins, as far as is known.
  StartPoint origin(Lsn lsn);
  Lsn floor(Lsn lsn) const;
  // Makes `floor` stay behind this damage.
  void avoid(Lsn damage);

  // The first commit at or after `time`.
  std::optional<Lsn> first_commit_since(Timestamp time);
  // Moves `start` just past the last commit of the transactions below the horizon, and counts what it passes.
  void pass_commits_below(FullXid horizon, Lsn& start, std::uint64_t& commits);

 private:
  struct Opening {
    std::optional<FirstRedo> first_redo;
    FullXid horizon = kMaxFullXid;
    std::optional<WalError> damage;  // met before any redo point
  };

  const Opening& opening(Lsn floor);
  void scan_checkpoints(Lsn start, Lsn end);
  std::optional<StartPoint> latest_known(Lsn start, Lsn lsn, FullXid xid) const;

  const WalSource& wal_;
  FullXid near_xid_;
  std::map<Lsn, FullXid> redo_points_;
  std::map<Lsn, FullXid> oldest_running_;  // by redo point
  std::map<Lsn, Opening> openings_;
  Lsn scanned_start_, scanned_end_;  // every checkpoint record between them is known
  Lsn sound_since_;
};

}  // namespace walsift
