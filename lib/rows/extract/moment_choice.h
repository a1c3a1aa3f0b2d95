// The moment as of which tables are wanted, and where it lies in the WAL.
#pragma once

#include <optional>

#include "rows/decode.h"
#include "wal/wal_source.h"

namespace walsift {

// At most one of the first three. With none, it is the end of the WAL.
struct MomentChoice {
  std::optional<Lsn> lsn;         // the commits before it count
  std::optional<Timestamp> time;  // it stands for the first commit at or after it
  std::optional<Xid> before;      // it stands for the commit of the latest transaction with this number
  std::optional<Timeline> timeline;

  bool is_end_of_wal() const { return !lsn && !time && !before; }
};

struct FoundMoment {
  Lsn lsn;
  Oid database{};  // with `before`: the one that the transaction dropped, or whose catalog it changed; else 0
};

// Throws if the WAL does not get that far, or cannot vouch for the time. It looks at no backup's files.
FoundMoment find_moment(const MomentChoice& choice, const SourceOptions& source, const WalSource& wal);

// A sentence for errors, with the earliest and the latest moment that can be reached. `damage` is where the
// WAL is known to break off. It is empty if there is no such moment.
std::string reachable_moments(const SourceOptions& source, const WalSource& wal, Lsn damage = kMaxLsn);

}  // namespace walsift
