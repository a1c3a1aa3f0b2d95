#include "rows/scan_window.h"

#include <algorithm>

namespace walsift {

void ScanWindow::rewind(StartPoint rows_from, Lsn toast_from) {
  rows_from_ = {rows_from.lsn, std::min(rows_from.horizon, rows_from_.horizon)};
  scan_from_ = std::min(toast_from, rows_from.lsn);
  gathers_toast_ |= scan_from_ < toast_since_;
  toast_since_ = std::min(toast_since_, scan_from_);
  throw Rewind{};
}

void ScanWindow::for_transaction(FullXid xid) {
  const StartPoint earlier = wal_index_.before(rows_from_.lsn, xid);
  if (earlier.lsn < rows_from_.lsn) rewind(earlier, earlier.lsn);
}

// The WAL does not say how far back the page was last logged.
void ScanWindow::for_page(Lsn commit, bool has_forgotten_pages) {
  keep_pages_until_ = commit;
  if (has_forgotten_pages) rewind(rows_from_, rows_from_.lsn);
  if (rows_from_.lsn <= wal_index_.floor(commit)) return;
  const StartPoint earlier = wal_index_.back(rows_from_.lsn, std::exchange(steps_back_, steps_back_ * 2));
  if (earlier.lsn < rows_from_.lsn) rewind(earlier, earlier.lsn);
}

void ScanWindow::for_toast_since(Lsn lsn) {
  if (lsn < toast_since_) rewind(rows_from_, lsn);
}

void ScanWindow::include_toast_since(Lsn lsn) { toast_since_ = scan_from_ = std::min(lsn, scan_from_); }

void ScanWindow::include_skipped_table() { toast_since_ = scan_from_ = rows_from_.lsn; }

void ScanWindow::advance_to(const StartPoint& restart) {
  rows_from_ = restart;
  scan_from_ = restart.lsn;
  first_start_ = std::max(first_start_, restart.lsn);
}

bool ScanWindow::avoid(Lsn damage, Lsn commit) {
  const Lsn old_floor = wal_index_.floor(commit);
  if (damage >= first_start_) return false;
  wal_index_.avoid(damage);
  const Lsn floor = wal_index_.floor(commit);
  if (floor == old_floor || floor > first_start_) return false;
  if (rows_from_.lsn < floor) rows_from_ = wal_index_.origin(commit);
  toast_since_ = scan_from_ = floor;
  return true;
}

}  // namespace walsift
