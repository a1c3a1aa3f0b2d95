#include "rows/reach.h"

#include <algorithm>

namespace walsift {

void Reach::rewind(StartPoint rows_from, Lsn toast_from) {
  rows_from_ = {rows_from.lsn, std::min(rows_from.horizon, rows_from_.horizon)};
  scan_from_ = std::min(toast_from, rows_from.lsn);
  gathers_toast_ |= scan_from_ < toast_since_;
  toast_since_ = std::min(toast_since_, scan_from_);
  throw Rewind{};
}

void Reach::for_transaction(FullXid xid) {
  const StartPoint earlier = survey_.before(rows_from_.lsn, xid);
  if (earlier.lsn < rows_from_.lsn) rewind(earlier, earlier.lsn);
}

// The WAL does not say how far back the page was last logged.
void Reach::for_page(Lsn commit, bool has_forgotten_pages) {
  keep_pages_until_ = commit;
  if (has_forgotten_pages) rewind(rows_from_, rows_from_.lsn);
  if (rows_from_.lsn <= survey_.floor(commit)) return;
  const StartPoint earlier = survey_.back(rows_from_.lsn, std::exchange(steps_back_, steps_back_ * 2));
  if (earlier.lsn < rows_from_.lsn) rewind(earlier, earlier.lsn);
}

void Reach::for_toast_since(Lsn lsn) {
  if (lsn < toast_since_) rewind(rows_from_, lsn);
}

void Reach::include_toast_since(Lsn lsn) { toast_since_ = scan_from_ = std::min(lsn, scan_from_); }

void Reach::include_skipped_table() { toast_since_ = scan_from_ = rows_from_.lsn; }

void Reach::advance_to(const StartPoint& restart) {
  rows_from_ = restart;
  scan_from_ = restart.lsn;
  first_start_ = std::max(first_start_, restart.lsn);
}

bool Reach::avoid(Lsn damage, Lsn commit) {
  const Lsn old_floor = survey_.floor(commit);
  if (damage >= first_start_) return false;
  survey_.avoid(damage);
  const Lsn floor = survey_.floor(commit);
  if (floor == old_floor || floor > first_start_) return false;
  if (rows_from_.lsn < floor) rows_from_ = survey_.origin(commit);
  toast_since_ = scan_from_ = floor;
  return true;
}

}  // namespace walsift
