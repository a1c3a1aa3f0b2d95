#include "rows/planner.h"

#include <algorithm>

namespace walsift {
namespace {

constexpr std::uint64_t kGrowth = 4;

Lsn back_by(Lsn lsn, std::uint64_t bytes) { return {lsn.value - std::min(lsn.value, bytes)}; }

}  // namespace

// A follower's WAL may be gone by the time that it would go back for the pages that it left out.
Planner::Planner(WalMap& map, StartPoint start, Coverage coverage, bool follows)
    : map_(map),
      plan_{.values_from = start.lsn, .rows_from = start, .spares_memory = !follows},
      coverage_(std::move(coverage)),
      first_start_(start.lsn) {
  coverage_.passing_values_since = start.lsn;
}

Planner Planner::for_first_run(WalMap& map, Lsn next, bool saves_position, bool follows) {
  const StartPoint start = map.before(next, saves_position ? map.oldest_running(next) : kMaxFullXid);
  return {map, start, {.values_since = start.lsn}, follows};
}

Planner Planner::for_resumed_run(WalMap& map, Lsn next, Lsn restart, Coverage coverage, bool follows) {
  // The restart point has room to spare, so the run may do without the oldest of its segments.
  if (map.floor(next) > restart) {
    const StartPoint origin = map.origin(next);
    return {map, origin, {.horizon = origin.horizon, .values_since = coverage.values_since}, follows};
  }
  StartPoint start{restart, coverage.horizon};
  for (const auto& [table, own] : coverage.added) start.horizon = std::max(start.horizon, own);
  // A table that was just added must be followed from before the open transactions.
  if (!coverage.added.empty() && start.horizon == kMaxFullXid)
    start = map.before(restart, map.oldest_running(next));
  return {map, start, std::move(coverage), follows};
}

bool Planner::can_meet(const Need& need, const ScanState& scan) {
  if (const auto* const start = std::get_if<need::TransactionStart>(&need))
    return start_for(*start, scan.commit).has_value();
  if (std::holds_alternative<need::RowPage>(need))
    return scan.has_left_out_pages || start_for_page(scan).has_value();
  if (const auto* const values = std::get_if<need::OlderValues>(&need))
    return values->back_to < coverage_.values_since_of(values->table, values->lasts);
  if (const auto* const wal = std::get_if<need::SoundWal>(&need))
    return can_avoid(wal->error.lsn, scan.commit);
  return true;
}

void Planner::meet(const Need& need, const ScanState& scan, const StartPoint& restart) {
  if (const auto* const start = std::get_if<need::TransactionStart>(&need)) {
    const StartPoint earlier = start_for(*start, scan.commit).value_or(plan_.rows_from);
    has_sought_transaction_ = true;
    go_back(earlier, earlier.lsn);
  } else if (std::holds_alternative<need::RowPage>(need)) {
    meet_page(scan, restart);
  } else if (const auto* const values = std::get_if<need::OlderValues>(&need)) {
    go_back(plan_.rows_from, start_for(*values, scan.commit));
  } else if (const auto* const skipped = std::get_if<need::SkippedTables>(&need)) {
    follow_all(*skipped, scan.commit, restart);
  } else if (std::holds_alternative<need::SoundWal>(need)) {
    start_at_floor(scan.commit);
  } else if (const auto* const timeline = std::get_if<need::NewTimeline>(&need)) {
    advance_to(restart, timeline->fork);
    horizons_.erase(horizons_.lower_bound(timeline->fork), horizons_.end());
  }
}

// Each scan reads all the range so far again, so a short step back would cost as much as this one.
StartPoint Planner::twice_as_far(Lsn commit) {
  const Lsn lsn = back_by(plan_.rows_from.lsn, commit - plan_.rows_from.lsn);
  return lsn > map_.floor(commit) ? map_.before(lsn, kMaxFullXid) : map_.origin(commit);
}

std::optional<StartPoint> Planner::start_for(const need::TransactionStart& need, Lsn commit) {
  const StartPoint earlier = map_.before(plan_.rows_from.lsn, need.xid);
  if (earlier.lsn >= plan_.rows_from.lsn) return std::nullopt;
  if (!has_sought_transaction_) return earlier;
  // After two long transactions, the others that were open are likely to commit too.
  const FullXid oldest = map_.oldest_running(plan_.rows_from.lsn);
  if (oldest >= earlier.horizon) return earlier;
  const StartPoint far = twice_as_far(commit);
  if (far.horizon <= oldest) return map_.before(plan_.rows_from.lsn, oldest);
  return far.lsn < earlier.lsn ? far : earlier;
}

// The WAL does not say how far back the page was last logged.
std::optional<StartPoint> Planner::start_for_page(const ScanState& scan) {
  if (scan.has_forgotten_pages) return plan_.rows_from;
  if (plan_.rows_from.lsn <= map_.floor(scan.commit)) return std::nullopt;
  const StartPoint earlier = map_.back(plan_.rows_from.lsn, redo_points_back_);
  if (earlier.lsn >= plan_.rows_from.lsn) return std::nullopt;
  const StartPoint far = redo_points_back_ > 1 ? twice_as_far(scan.commit) : earlier;
  return far.lsn < earlier.lsn ? far : earlier;
}

void Planner::meet_page(const ScanState& scan, const StartPoint& restart) {
  if (scan.has_left_out_pages) {
    plan_.spares_memory = false;
    advance_to(restart, scan.commit);
    return;
  }
  const StartPoint start = start_for_page(scan).value_or(plan_.rows_from);
  if (!scan.has_forgotten_pages) redo_points_back_ *= 2;
  // If this happens again and again, the scan must not start anew after each checkpoint.
  const bool is_repeat = plan_.keep_pages_until > start.lsn && plan_.keep_pages_until < scan.commit;
  plan_.keep_pages_until =
      std::max(plan_.keep_pages_until, is_repeat ? scan.commit + (scan.commit - start.lsn) : scan.commit);
  go_back(start, start.lsn);
}

// Nor does it say when a value was written. A scan that would get half way to the limit goes all the way.
Lsn Planner::start_for(const need::OlderValues& need, Lsn commit) const {
  const Lsn since = std::min(commit, coverage_.values_since_of(need.table, need.lasts));
  const std::uint64_t stretch = std::max(kGrowth * (commit - since), commit - since + 1);
  if (need.at_once || back_by(commit, 2 * stretch) <= need.back_to) return need.back_to;
  return std::max(need.back_to, round_down(back_by(commit, stretch), map_.segment_size()));
}

// Tables seldom come alone, and nothing tells which will be next. So none is skipped for a while.
void Planner::follow_all(const need::SkippedTables& need, Lsn commit, const StartPoint& restart) {
  coverage_.lower_to(plan_.rows_from.horizon);
  StartPoint start = restart.lsn > plan_.rows_from.lsn && restart.lsn <= commit ? restart : plan_.rows_from;
  // A restart point's horizon holds only for the tables that were followed up to it.
  if (const auto own = horizons_.find(start.lsn); own != horizons_.end())
    start.horizon = std::max(start.horizon, own->second);
  for (const Oid table : need.tables) coverage_.late[table] = {start.horizon, start.lsn};
  plan_.rows_from = start;
  plan_.values_from = start.lsn;
  plan_.follows_all_until = commit + kGrowth * (commit - start.lsn);
}

// Damage that only going back has reached need not stop the run.
bool Planner::can_avoid(Lsn damage, Lsn commit) {
  if (damage >= first_start_) return false;
  const Lsn old_floor = map_.floor(commit);
  map_.avoid(damage);
  const Lsn floor = map_.floor(commit);
  return floor != old_floor && floor <= first_start_;
}

void Planner::start_at_floor(Lsn commit) {
  const Lsn floor = map_.floor(commit);
  if (plan_.rows_from.lsn < floor) plan_.rows_from = map_.origin(commit);
  plan_.values_from = coverage_.values_since = coverage_.passing_values_since = floor;
  coverage_.extend_values_to(floor);
}

void Planner::go_back(StartPoint rows_from, Lsn values_from) {
  plan_.rows_from = {rows_from.lsn, std::min(rows_from.horizon, plan_.rows_from.horizon)};
  plan_.values_from = std::min(values_from, rows_from.lsn);
  Lsn proven = coverage_.values_since;
  for (const auto& [table, own] : coverage_.late) proven = std::max(proven, own.values_since);
  if (!coverage_.extend_values_to(plan_.values_from)) return;
  plan_.gathers_values = true;
  unproven_values_before_ = std::max(unproven_values_before_, proven);
}

void Planner::include_values_since(Lsn lsn) {
  plan_.values_from = std::min(plan_.values_from, lsn);
  coverage_.extend_values_to(plan_.values_from);
}

void Planner::advance_to(const StartPoint& restart, Lsn commit) {
  if (restart.lsn <= plan_.rows_from.lsn || restart.lsn > commit) return;
  plan_.rows_from = restart;
  plan_.values_from = restart.lsn;
  first_start_ = std::max(first_start_, restart.lsn);
  horizons_.erase(horizons_.begin(), horizons_.lower_bound(restart.lsn));
}

Coverage Planner::coverage_to_save(const std::function<bool(Oid)>& is_selected) const {
  Coverage saved{coverage_.horizon, coverage_.added,
                 std::max(coverage_.values_since, unproven_values_before_)};
  for (const auto& [table, own] : coverage_.late) {
    if (is_selected(table)) saved.values_since = std::max(saved.values_since, own.values_since);
  }
  return saved;
}

}  // namespace walsift
