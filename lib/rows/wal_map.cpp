#include "rows/wal_map.h"

namespace walsift {

void ArchiveMap::restart() {
  index_.emplace(wal_, near_xid_);
  forget_floor();
}

void ArchiveMap::note_backup_start(Lsn start, const Checkpoint& checkpoint) {
  const Xid oldest = checkpoint.oldest_active_xid;
  backup_start_ = {{start, checkpoint.next_xid},
                   oldest != Xid{} ? widen(oldest, checkpoint.next_xid) : kMaxFullXid};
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

StartPoint ArchiveMap::before(Lsn lsn, FullXid xid) {
  if (backup_start_ && backup_start_->point.lsn == lsn && backup_start_->point.horizon <= xid)
    return backup_start_->point;
  return searched_index().before(lsn, xid);
}

StartPoint ArchiveMap::back(Lsn lsn, unsigned count) { return searched_index().back(lsn, count); }

FullXid ArchiveMap::oldest_running(Lsn lsn) {
  if (backup_start_ && backup_start_->point.lsn == lsn) return backup_start_->oldest_running;
  return searched_index().oldest_running(lsn);
}

void ArchiveMap::avoid(Lsn damage) { searched_index().avoid(damage); }

}  // namespace walsift
