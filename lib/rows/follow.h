#pragma once

#include "rows/decode.h"

namespace walsift {

// Waits a moment for more WAL; a longer one for a file that is overdue, as each look reads a segment.
void pause_for_wal(const Archive& archive);

// The lineage to go on along, for a follower that has come along `current` up to `next`. A server makes a
// timeline's first segment before its history, and a copy takes time, so this waits until the history can be
// read: going on meanwhile could give out commits that the new timeline abandons.
Lineage await_lineage(Archive& archive, const DecodeOptions& options, const Lineage& current, Lsn next);

// Waits for the WAL up to a snapshot.
class SnapshotWait {
 public:
  SnapshotWait(Archive& archive, const DecodeOptions& options);

  void pause(const std::string& cause);

 private:
  Archive& archive_;
  Patience patience_;
  Alarm alarm_{patience_};
  Backoff pauses_{std::chrono::milliseconds(250), std::chrono::seconds(2)};
};

}  // namespace walsift
