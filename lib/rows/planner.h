// Decides what a run reads, and from where. A scan starts as late as may be enough, and goes further back
// whenever a commit shows that it was not. The planner reads no WAL itself: it knows only its map.
//
// Each kind of need makes the plan grow by a factor, so that all the scans of a run together read no more
// than a few times what the last one does.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "rows/coverage.h"
#include "rows/need.h"
#include "rows/wal_map.h"

namespace walsift {

struct ScanPlan {
  Lsn values_from;  // from here up to `rows_from`, only large values are gathered
  StartPoint rows_from;
  Lsn keep_pages_until;         // see ScanOptions
  bool spares_memory = false;   // the same
  bool gathers_values = false;  // it brings values that last and are new, until they are saved
  Lsn follows_all_until;        // no table is skipped up to the first commit from here on
};

// Where a scan stands that has a need.
struct ScanState {
  Lsn commit;  // every commit before this is done
  bool has_left_out_pages = false;
  bool has_forgotten_pages = false;
};

class Planner {
 public:
  Planner(WalMap& map, StartPoint start, Coverage coverage, bool follows);
  // For a run whose first commit may be at `next`. One that saves its position lets the WAL before its
  // restart point go, so it must see the open transactions now.
  static Planner for_first_run(WalMap& map, Lsn next, bool saves_position, bool follows);
  static Planner for_resumed_run(WalMap& map, Lsn next, Lsn restart, Coverage coverage, bool follows);

  const ScanPlan& plan() const { return plan_; }
  Coverage& coverage() { return coverage_; }

  // Whether another scan may bring what is lacking.
  bool can_meet(const Need& need, const ScanState& scan);
  // Plans that scan. `restart` is the last one's restart point.
  void meet(const Need& need, const ScanState& scan, const StartPoint& restart);

  // These two are for a first run that has yet to scan.
  void gather_values() { plan_.gathers_values = true; }
  void include_values_since(Lsn lsn);

  // What the scan reports as it goes.
  void saw_checkpoint(Lsn redo, FullXid next_xid) { horizons_[redo] = next_xid; }
  void caught_up() { unproven_values_before_ = {}; }
  void saved_values() { plan_.gathers_values = false; }
  // A long run must not go back to where it began: that WAL may have been pruned.
  void advance_to(const StartPoint& restart, Lsn commit);

  // The part of the coverage that a later run can rely on.
  Coverage coverage_to_save(const std::function<bool(Oid)>& is_selected) const;

 private:
  bool can_avoid(Lsn damage, Lsn commit);
  std::optional<StartPoint> start_for(const need::TransactionStart& need, Lsn commit);
  std::optional<StartPoint> start_for_page(const ScanState& scan);
  StartPoint twice_as_far(Lsn commit);
  Lsn start_for(const need::OlderValues& need, Lsn commit) const;

  void meet_page(const ScanState& scan, const StartPoint& restart);
  void follow_all(const need::SkippedTables& need, Lsn commit, const StartPoint& restart);
  void start_at_floor(Lsn commit);
  void go_back(StartPoint rows_from, Lsn values_from);

  WalMap& map_;
  ScanPlan plan_;
  Coverage coverage_;
  Lsn first_start_;  // damage from here on cannot be avoided
  bool has_sought_transaction_ = false;
  unsigned redo_points_back_ = 1;    // for the next page that is lacking
  Lsn unproven_values_before_;       // until the scan that went back for them has caught up
  std::map<Lsn, FullXid> horizons_;  // of the redo points that were scanned
};

}  // namespace walsift
