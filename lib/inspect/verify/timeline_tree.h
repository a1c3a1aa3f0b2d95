// The timelines of an archive, and how they branch.
#pragma once

#include "inspect/verify/health.h"

namespace walsift {

struct TimelineInfo {
  Timeline timeline = 0;
  Timeline parent = 0;  // 0 for the first timeline, and where the history is missing
  Lsn fork;
  std::optional<Timestamp> fork_time;
  std::string reason;
  bool history_missing = false;

  std::optional<std::pair<Lsn, Lsn>> wal;  // its own, as far as the archive has it
  Tally tally;
  bool intended = false;  // some of it lies on the intended lineage
  // Its commits that the intended lineage does not have lie from here on.
  std::optional<Lsn> abandoned_from;
  Tally abandoned;
};

struct TimelineTree {
  ClusterIdentity identity;
  Timeline latest = 0, intended = 0;
  bool timeline_was_named = false;
  bool damaged = false;                 // some WAL is unreadable, so the counts may be too low
  std::vector<TimelineInfo> timelines;  // by rising number
};

TimelineTree build_timeline_tree(const ArchiveHealth& health);

}  // namespace walsift
