// From where each table's changes and large values are known.
//
// A run's restart point lies before every open transaction that has changed a table which it follows. That
// says nothing of a table that it comes to follow later, so such a table has a horizon of its own: a
// transaction below it may have changed the table unseen. Likewise the store has a table's large values only
// from where its records were first read.
#pragma once

#include <map>

#include "wal/index/wal_index.h"

namespace walsift {

struct Coverage {
  // A table whose records this run has skipped for a time.
  struct Late {
    FullXid horizon{};
    Lsn values_since;

    bool operator==(const Late&) const = default;
  };

  FullXid horizon = kMaxFullXid;  // of the tables that were there from the start
  std::map<Oid, FullXid> added;   // by a reload; kMaxFullXid until a run has followed the table
  Lsn values_since;               // of the tables whose values all outlast a run

  // The rest is not saved.
  Lsn passing_values_since;  // of the other tables, as earlier runs kept only the values of rows they saw
  std::map<Oid, Late> late;

  bool operator==(const Coverage&) const = default;

  // `lasts` says that all of the table's values outlast a run.
  Lsn values_since_of(Oid table, bool lasts) const;

  // A scan has followed all tables from a point with this horizon.
  void lower_to(FullXid seen);
  // A scan gathers all values from `lsn` on. Returns whether some that last were not known yet.
  bool extend_values_to(Lsn lsn);
  // The store may lack values of the table that were written before `lsn`.
  void forget_values_before(Oid table, Lsn lsn);
};

}  // namespace walsift
