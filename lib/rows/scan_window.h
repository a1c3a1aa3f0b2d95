#pragma once

#include <algorithm>

#include "redo/scanner.h"

namespace walsift {

// Thrown to scan again from further back. Nothing that the sink has is given again.
struct Rewind {};

// How far back a run reads. It starts as late as may be enough, and goes further whenever a commit shows that
// it was not. The `for_` methods throw Rewind, or return if going back cannot help; `commit` is where it
// stands.
class ScanWindow {
 public:
  ScanWindow(WalIndex& wal_index, StartPoint start, Lsn toast_since)
      : wal_index_(wal_index),
        first_start_(start.lsn),
        rows_from_(start),
        scan_from_(start.lsn),
        toast_since_(toast_since) {}

  // Before `rows_from`, only TOAST values are gathered.
  Lsn scan_from() const { return scan_from_; }
  const StartPoint& rows_from() const { return rows_from_; }
  // The TOAST store has the values written from here on.
  Lsn toast_since() const { return toast_since_; }
  Lsn keep_pages_until() const { return keep_pages_until_; }

  void for_transaction(FullXid xid);
  void for_page(Lsn commit, bool has_forgotten_pages);
  void for_toast_since(Lsn lsn);

  // Whether the scan is to bring the store values that it has not had, until they are saved.
  bool gathers_toast() const { return gathers_toast_; }
  void set_gathers_toast(bool gathers) { gathers_toast_ = gathers; }
  // The store may lack values that were written before `lsn`.
  void forget_toast_before(Lsn lsn) { toast_since_ = std::max(toast_since_, lsn); }

  // These only move the start; the caller scans again.
  void include_toast_since(Lsn lsn);
  void include_skipped_table();
  void advance_to(const StartPoint& restart);
  // Damage that only a rewind has reached need not stop the run. Returns whether it can be avoided.
  bool avoid(Lsn damage, Lsn commit);

 private:
  [[noreturn]] void rewind(StartPoint rows_from, Lsn toast_from);

  WalIndex& wal_index_;
  Lsn first_start_;
  StartPoint rows_from_;
  Lsn scan_from_;
  Lsn toast_since_;
  Lsn keep_pages_until_;
  bool gathers_toast_ = false;
  unsigned steps_back_ = 1;
};

}  // namespace walsift
