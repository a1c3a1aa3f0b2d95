#include "rows/wal_map.h"

namespace walsift {

void ArchiveMap::restart() {
  index_.emplace(wal_, near_xid_);
  forget_floor();
}

WalIndex& ArchiveMap::searched_index() {
  forget_floor();
  return index();
}

Lsn ArchiveMap::floor(Lsn lsn) {
  if (!floor_) floor_ = {.lsn = index().floor(lsn)};
  return floor_.value().lsn;
}

StartPoint ArchiveMap::origin(Lsn lsn) {
  if (!floor_ || !floor_->origin) {
    const StartPoint found = index().origin(lsn);
    floor_ = {found.lsn, found};
  }
  return floor_.value().origin.value();
}

StartPoint ArchiveMap::before(Lsn lsn, FullXid xid) { return searched_index().before(lsn, xid); }

StartPoint ArchiveMap::back(Lsn lsn, unsigned count) { return searched_index().back(lsn, count); }

FullXid ArchiveMap::oldest_running(Lsn lsn) { return searched_index().oldest_running(lsn); }

void ArchiveMap::avoid(Lsn damage) { searched_index().avoid(damage); }

}  // namespace walsift
