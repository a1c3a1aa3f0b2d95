// How far an initial load has got, and the way in which a sink keeps that for a later run.
#pragma once

#include <optional>
#include <set>

#include "base/error.h"
#include "rows/decode.h"

namespace walsift {

// A load gives the relations in the order of their oids, and the rows of each in that of their addresses. So
// this says how far it has got whichever backup the rows come from, and whatever the number of threads.
struct RowAddress {
  Oid relation{};
  Tid row;

  auto operator<=>(const RowAddress&) const = default;
};

struct LoadPoint {
  ResumePoint wal;           // the rows stand as of its `next`; it has no state
  RowAddress next;           // every row before this is done
  std::set<Oid> unfinished;  // the tables that may have further rows, by their root's oid
};

class LoadKeeper {
 public:
  virtual ~LoadKeeper() = default;

  // Where an earlier run has left off, if one has. The range must start at that point's LSN.
  virtual std::optional<LoadPoint> saved_load() = 0;
  // Asked after each step of the load.
  virtual bool load_save_due() = 0;
  // When this returns, all that the sink has consumed must be durable. A load that was saved once is saved
  // again after its last row.
  virtual void save_load(const LoadPoint& point) = 0;
};

// The backup ends after the moment as of which the rows are wanted.
class BackupTooNew : public UsageError {
 public:
  using UsageError::UsageError;
};

}  // namespace walsift
