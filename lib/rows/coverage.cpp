#include "rows/coverage.h"

#include <algorithm>

namespace walsift {

Lsn Coverage::values_since_of(Oid table, bool lasts) const {
  const Lsn since = lasts ? values_since : std::max(values_since, passing_values_since);
  const auto own = late.find(table);
  return own == late.end() ? since : std::max(since, own->second.values_since);
}

void Coverage::lower_to(FullXid seen) {
  horizon = std::min(horizon, seen);
  for (auto& [table, own] : added) own = std::min(own, seen);
  for (auto& [table, own] : late) own.horizon = std::min(own.horizon, seen);
}

bool Coverage::extend_values_to(Lsn lsn) {
  bool grows = lsn < values_since;
  values_since = std::min(values_since, lsn);
  passing_values_since = std::min(passing_values_since, lsn);
  for (auto& [table, own] : late) {
    grows = grows || lsn < own.values_since;
    own.values_since = std::min(own.values_since, lsn);
  }
  return grows;
}

void Coverage::forget_values_before(Oid table, Lsn lsn) {
  Lsn& since = late[table].values_since;
  since = std::max(since, lsn);
}

}  // namespace walsift
