// Where a moment lies in the WAL. The WAL vouches for a moment if it shows that the server's clock got that
// far: by a commit, an abort, a checkpoint or a restore point, or by reaching a snapshot that was taken
// later. Beyond that, commits may be missing.
#pragma once

#include <atomic>
#include <functional>

#include "wal/index/wal_index.h"
#include "wal/range/commit_range.h"

namespace walsift {

// A moment by which the server had written no WAL beyond `wal_end`, if something else than the WAL shows one.
using OutsideClock = std::function<std::optional<Timestamp>(Lsn wal_end)>;

struct MomentSearch {
  Timestamp time = 0;
  Lsn lsn;  // the first commit at or after `time`, else where the WAL ends
  Timestamp vouched = INT64_MIN;

  bool reached() const { return vouched >= time; }
};

// Throws a WalError if damage may hide that commit.
MomentSearch seek_moment(Timestamp time, const WalSource& wal, WalIndex& wal_index);
// Goes on through the WAL that has come since.
void seek_further(MomentSearch& search, const WalSource& wal);
// Returns once the WAL vouches for `range.since`, or a stop is asked for. It follows promotions.
void await_since(Archive& archive, WalSource& wal, const CommitRange& range, const std::atomic<bool>* stop);

// The LSNs that `since` and `until` stand for. These throw if the WAL cannot vouch for the moment, but not
// for an `until` if it reaches the range's `end` first.
Lsn start_at(Timestamp since, const OutsideClock& clock, const WalSource& wal, WalIndex& wal_index);
Lsn end_at(const MomentSearch& until, Lsn end, const OutsideClock& clock, const WalSource& wal);
// Only the checks, for the commands that find the commits as they read and report damage themselves.
void check_moments(const CommitRange& range, const OutsideClock& clock, const WalSource& wal);

}  // namespace walsift
