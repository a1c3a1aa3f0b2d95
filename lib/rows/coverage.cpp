#include "rows/coverage.h"

#include <algorithm>

namespace walsift {

StartPoint Coverage::resume(const ResumePoint& point, WalIndex& wal_index) {
  // The restart point has room to spare, so the run may do without the oldest of its segments.
  if (wal_index.floor(point.next) > point.restart) {
    const StartPoint origin = wal_index.origin(point.next);
    *this = {origin.horizon};
    return origin;
  }
  FullXid highest = horizon;
  for (const auto& [table, own] : added) highest = std::max(highest, own);
  if (added.empty() || highest != kMaxFullXid) return {point.restart, highest};
  return wal_index.before(point.restart, wal_index.oldest_running(point.next));
}

void Coverage::lower_to(FullXid seen) {
  horizon = std::min(horizon, seen);
  for (auto& [table, own] : added) own = std::min(own, seen);
}

}  // namespace walsift
