#pragma once

#include <map>

#include "rows/decode.h"
#include "wal/index/wal_index.h"

namespace walsift {

// From which transaction on each table's changes are known.
//
// A run's restart point lies before every open transaction that has changed a table which it follows. That
// says nothing of a table that is added later, so such a table has a horizon of its own: a transaction below
// it may have changed the table before the restart point.
struct Coverage {
  FullXid horizon = kMaxFullXid;  // of the tables that were there from the start
  std::map<Oid, FullXid> added;   // kMaxFullXid until a run has followed the table

  bool operator==(const Coverage&) const = default;

  // Where a run goes on from. For a table that was just added, that is before the open transactions.
  StartPoint resume(const ResumePoint& point, WalIndex& wal_index);
  // A scan has followed all tables from a point with this horizon.
  void lower_to(FullXid seen);
};

}  // namespace walsift
