// Keeps a run going at the end of the WAL: it waits for more, and notices promotions. It decodes nothing, and
// knows of the run only the `next` commit that it is told.
#pragma once

#include <optional>

#include "rows/need.h"
#include "rows/wal_map.h"
#include "rows/witness.h"
#include "wal/range/moment.h"

namespace walsift {

class Follower {
 public:
  using Deadline = std::optional<std::chrono::steady_clock::time_point>;

  // `until` is a moment that the WAL has yet to reach.
  Follower(Archive& archive, WalSource& wal, ArchiveMap& map, const DecodeOptions& options,
           std::optional<MomentSearch> until);

  // Waits a little for the WAL up to a snapshot, before the first scan.
  void await_snapshot(const std::string& cause);

  // Before each scan goes on from `next`.
  [[nodiscard]] std::optional<Need> start_reading(Lsn next);
  // How far a scan may go for now. Once the WAL shows the awaited moment, that becomes the range's `end`.
  Lsn readable_end(Lsn& end);
  // Waits a moment, and looks at the archive again. See `ChangeSink::next_deadline` for the `deadline`.
  [[nodiscard]] std::optional<Need> await_wal(Lsn next, Witnesses& witnesses, Deadline deadline = {});

  // Whether it is worth reading again, as files have come or gone since they were listed.
  bool relists_for(const need::SoundWal& need);
  void switch_to(const need::NewTimeline& need);

 private:
  void rest(Deadline deadline);
  bool relist();
  std::optional<Need> find_promotion(Lsn next);
  std::optional<Lineage> await_lineage(Lsn next);

  Archive& archive_;
  WalSource& wal_;
  ArchiveMap& map_;
  RecordFeed* const feed_;
  const Oid database_;                      // in the feed
  const std::optional<Timeline> timeline_;  // that the user has chosen
  std::optional<MomentSearch> until_;
  const Patience patience_;
  Alarm snapshot_alarm_{patience_};
  Backoff snapshot_pauses_{std::chrono::milliseconds(250), std::chrono::seconds(2)};
  bool timelines_are_stale_ = false;
  Lsn failed_at_;
  Lsn witnessed_end_;  // of the archive, when the witness was last checked
};

}  // namespace walsift
