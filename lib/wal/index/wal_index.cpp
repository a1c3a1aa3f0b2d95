#include "wal/index/wal_index.h"

#include <algorithm>
#include <vector>

#include "pg/record/standby.h"
#include "pg/record/wal_page_header.h"
#include "pg/record/xact.h"
#include "pg/record/xlog.h"
#include "pg/time.h"

namespace walsift {
namespace {

bool is_checkpoint(const Record& record) {
  return record.rmgr() == Rmgr::kXlog && is_checkpoint(xlog_op(record.info()));
}

bool is_commit(const Record& record) {
  return record.rmgr() == Rmgr::kTransaction && is_commit(xact_op(record.info()));
}

bool is_running_xacts(const Record& record) {
  return record.rmgr() == Rmgr::kStandby && standby_op(record.info()) == StandbyOp::kRunningXacts;
}

bool opens_with_commit_before(Timestamp time, Lsn start, Lsn end, const WalSource& wal) {
  std::optional<Timestamp> first;
  try {
    wal.for_each_control_record(start, end, {Rmgr::kTransaction}, [&](const Record& record) {
      if (is_commit(record)) first = parse_xact_time(record);
      return !first;
    });
  } catch (const WalError&) {
    return false;
  }
  return first && *first < time;
}

}  // namespace

// Commit times rise with their LSNs, except where commits race or the clock is set back: hence the margin.
Lsn place_well_before(Timestamp time, Lsn start, Lsn end, const WalSource& wal) {
  constexpr Timestamp kMargin = 300 * kMicrosPerSecond;
  const Timestamp early = std::max(time, kTimestampMinusInfinity + kMargin) - kMargin;
  const std::uint64_t size = wal.archive.identity().segment_size;
  Lsn low = round_down(start, size);
  for (Lsn high = std::min(end, wal.archive.end(wal.lineage)); high > low + 2 * size;) {
    const Lsn middle = low + (high - low) / 2 / size * size;
    const Lsn probe = wal.archive.next_segment(wal.lineage, middle).value_or(high);
    if (probe < high && opens_with_commit_before(early, probe, high, wal)) {
      low = probe;
    } else {
      high = middle;
    }
  }
  return std::max(low, start);
}

// RUNNING_XACTS is logged while no xid can be assigned, so its next xid is a horizon too.
const WalIndex::Opening& WalIndex::opening(Lsn floor) {
  if (const auto known = openings_.find(floor); known != openings_.end()) return known->second;
  Opening result;
  std::optional<Xid> next_xid;
  std::vector<Lsn> commits;
  try {
    wal_.for_each_control_record(
        floor, kMaxLsn, {Rmgr::kXlog, Rmgr::kTransaction, Rmgr::kStandby}, [&](const Record& record) {
          if (is_commit(record)) commits.push_back(record.lsn());
          if (is_running_xacts(record) && !next_xid) next_xid = parse_running_xacts(record).next_xid;
          if (!is_checkpoint(record)) return true;
          const Checkpoint checkpoint = parse_checkpoint(record);
          near_xid_ = checkpoint.next_xid;
          if (checkpoint.redo < floor) return true;
          redo_points_[checkpoint.redo] = result.horizon = checkpoint.next_xid;
          result.first_redo = {{checkpoint.redo, checkpoint.next_xid},
                               static_cast<std::uint64_t>(std::ranges::lower_bound(commits, checkpoint.redo) -
                                                          commits.begin())};
          return false;
        });
  } catch (const WalError& error) {
    result.damage = error;
  }
  if (next_xid) result.horizon = std::min(result.horizon, widen(*next_xid, near_xid_));
  return openings_[floor] = std::move(result);
}

std::optional<WalIndex::FirstRedo> WalIndex::first_redo(Lsn floor) {
  const Opening& found = opening(floor);
  if (found.damage) throw WalError(*found.damage);
  if (!found.first_redo) {
    openings_.erase(floor);  // the archive may grow
    return std::nullopt;
  }
  return found.first_redo;
}

Lsn WalIndex::floor(Lsn lsn) const {
  const Lsn unbroken = wal_.archive.unbroken_since(wal_.lineage, lsn);
  return sound_since_ <= lsn ? std::max(unbroken, sound_since_) : unbroken;
}

void WalIndex::avoid(Lsn damage) {
  const std::uint32_t size = wal_.archive.identity().segment_size;
  sound_since_ = std::max(sound_since_, Lsn{(damage.value / size + 1) * size});
}

StartPoint WalIndex::origin(Lsn lsn) { return {floor(lsn), opening(floor(lsn)).horizon}; }

void WalIndex::scan_checkpoints(Lsn start, Lsn end) {
  wal_.for_each_control_record(start, end, {Rmgr::kXlog}, [&](const Record& record) {
    if (is_checkpoint(record)) {
      const Checkpoint checkpoint = parse_checkpoint(record);
      redo_points_[checkpoint.redo] = checkpoint.next_xid;
      if (checkpoint.oldest_active_xid != Xid{})
        oldest_running_[checkpoint.redo] = widen(checkpoint.oldest_active_xid, checkpoint.next_xid);
    }
    return true;
  });
}

std::optional<StartPoint> WalIndex::latest_known(Lsn start, Lsn lsn, FullXid xid) const {
  for (auto point = std::make_reverse_iterator(redo_points_.upper_bound(lsn));
       point != redo_points_.rend() && point->first >= start; ++point) {
    if (point->second <= xid) return StartPoint{point->first, point->second};
  }
  return std::nullopt;
}

// WAL can only be read forwards, so this goes back in stretches of doubling length.
StartPoint WalIndex::before(Lsn lsn, FullXid xid) {
  if (lsn < scanned_start_ || lsn > scanned_end_) scanned_start_ = scanned_end_ = lsn;
  const std::uint32_t size = wal_.archive.identity().segment_size;
  for (std::uint64_t stretch = 1; scanned_start_ > floor(lsn); stretch *= 2) {
    if (const auto point = latest_known(scanned_start_, lsn, xid)) return *point;
    const std::uint64_t segment = (scanned_start_.value - 1) / size;
    const Lsn start = std::max(floor(lsn), Lsn{(segment - std::min(segment, stretch - 1)) * size});
    try {
      scan_checkpoints(start, scanned_start_);
      scanned_start_ = start;
    } catch (const WalError& error) {
      if (error.lsn.value / size >= lsn.value / size) throw;
      avoid(error.lsn);
    }
  }
  if (const auto point = latest_known(floor(lsn), lsn, xid)) return *point;
  // The record of a checkpoint comes after its redo point, and may come after `lsn` too.
  const StartPoint first = origin(lsn);
  return latest_known(first.lsn, lsn, xid).value_or(first);
}

FullXid WalIndex::oldest_running(Lsn lsn) {
  const auto found = oldest_running_.find(before(lsn).lsn);
  return found != oldest_running_.end() ? found->second : kMaxFullXid;
}

StartPoint WalIndex::back(Lsn lsn, unsigned count) {
  StartPoint point = before(lsn);
  for (; count > 0 && point.lsn > floor(lsn); --count) point = before(Lsn{point.lsn.value - 1});
  return point;
}

// Damage hides nothing that is sought if a commit after it is still too early.
std::optional<Lsn> WalIndex::first_commit_since(Timestamp time) {
  std::optional<Lsn> found;
  std::optional<WalError> damage;
  for (std::optional<Lsn> from = place_well_before(time, wal_.archive.begin(wal_.lineage), kMaxLsn, wal_);
       from;) {
    try {
      wal_.for_each_control_record(*from, kMaxLsn, {Rmgr::kTransaction}, [&](const Record& record) {
        if (!is_commit(record)) return true;
        if (parse_xact_time(record) >= time) found = record.lsn();
        if (!found) damage.reset();
        return !found;
      });
      break;
    } catch (const WalError& error) {
      if (!damage) damage = error;
      from = wal_.archive.next_segment(wal_.lineage, std::max(error.lsn, *from) + 1);
    }
  }
  if (damage) throw WalError(*damage);
  return found;
}

void WalIndex::pass_commits_below(FullXid horizon, Lsn& start, std::uint64_t& commits) {
  std::uint64_t seen = commits;
  try {
    wal_.for_each_control_record(
        start, kMaxLsn, {Rmgr::kTransaction, Rmgr::kStandby}, [&](const Record& record) {
          if (is_running_xacts(record))
            return precedes(parse_running_xacts(record).oldest_running_xid, narrow(horizon));
          if (!is_commit(record)) return true;
          ++seen;
          if (precedes(parse_xact_end(record).xid, narrow(horizon))) {
            start = record.lsn() + 1;
            commits = seen;
          }
          return true;
        });
  } catch (const WalError&) {  // NOLINT(bugprone-empty-catch): decoding reports it when it gets there
  }
}

}  // namespace walsift
