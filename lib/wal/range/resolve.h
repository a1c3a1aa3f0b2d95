// Turns the range that a user asks for into LSNs.
#pragma once

#include "wal/index/wal_index.h"
#include "wal/range/moment.h"

namespace walsift {

struct ResolvedRange {
  Lsn start;
  Lsn end = kMaxLsn;
  std::uint64_t commits_left_out = 0;         // before the default start
  std::optional<MomentSearch> awaited_until;  // while following: the WAL has yet to get there
};

struct RangeDefaults {
  std::optional<Lsn> start;  // without one, the archive's first redo point
  bool after_gaps = false;   // moves it past the commits of transactions that began before the WAL
};

struct TimeRules {
  OutsideClock clock;
  bool follows = false;  // an `until` beyond the WAL is then awaited, and no error
};

// Turns times and defaults into LSNs, and checks that the archive reaches back to the start and up to
// the times.
ResolvedRange resolve_range(const CommitRange& range, const RangeDefaults& defaults, const TimeRules& times,
                            const WalSource& wal, WalIndex& wal_index);

// Says so if `since` or `until` lies before the first commit, as the WAL may then lack a part of the range.
std::optional<std::string> early_time_warning(const CommitRange& range, const WalSource& wal);

// Throws if the WAL ended at `position`, short of an `end` that was asked for.
void check_end_reached(Lsn position, Lsn end, const WalSource& wal);

}  // namespace walsift
