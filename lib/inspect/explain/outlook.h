// What lies ahead of a recovering server in an archive.
#pragma once

#include "inspect/verify/findings.h"

namespace walsift {

// What an archive offers a server that has all WAL before some position.
struct Outlook {
  Lineage lineage;
  Lsn begin, end;                // of the lineage's WAL
  std::optional<Finding> fault;  // the first that the server would meet
  bool blocked = false;          // it lies in the very segment that the server needs
  Tally ahead;
  std::optional<CommitMark> last_commit;

  bool serves(Lsn position) const { return begin <= position && position < end && !blocked; }
};

Outlook look_ahead(const Archive& archive, Timeline timeline, Lsn position, ThreadPool& pool);

}  // namespace walsift
