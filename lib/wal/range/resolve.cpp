#include "wal/range/resolve.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/option_names.h"
#include "pg/record/xact.h"
#include "pg/time.h"

namespace walsift {
namespace {

struct TimedCommit {
  Lsn lsn;
  Timestamp time;
};

void take_default_start(ResolvedRange& range, const RangeDefaults& defaults, const WalSource& wal,
                        WalIndex& wal_index) {
  if (defaults.start) {
    range.start = *defaults.start;
  } else if (const Lsn begin = wal.archive.begin(wal.lineage);
             const auto first = wal_index.first_redo(begin)) {
    range.start = first->point.lsn;
    range.commits_left_out = first->commits_before;
  } else {
    throw Error(
        fmt::format(
            "the WAL from segment {} on holds no whole checkpoint, and rows are known only from one on",
            wal.segment_name(begin)),
        worded("Add earlier segments, or pass <start> {} to see what can be known without.", begin.text()));
  }
  if (defaults.after_gaps)
    wal_index.pass_commits_below(wal_index.origin(range.start).horizon, range.start, range.commits_left_out);
}

// Damage before that commit is left for the pass to meet, so that it first gives all up to there.
// If it lies before the start, it hides the very commit, and so the range is empty.
void take_until(ResolvedRange& range, Timestamp until, const TimeRules& times, const WalSource& wal,
                WalIndex& wal_index) {
  try {
    const MomentSearch search = seek_moment(until, wal, wal_index);
    if (times.follows && !search.reached()) {
      range.awaited_until = search;
    } else {
      range.end = end_at(search, range.end, times.clock, wal);
    }
  } catch (const WalError& error) {
    if (error.lsn < range.start) {
      range.end = std::min(range.end, range.start);
    } else if (times.follows) {
      range.awaited_until = {.time = until, .lsn = range.start};  // the damage may be mended by then
    }
  }
}

void check_start(Lsn start, const WalSource& wal) {
  const Lsn begin = wal.archive.begin(wal.lineage);
  const Lsn end = wal.archive.end(wal.lineage);
  if (start >= begin && start <= end + kLongPageHeaderSize) return;
  throw Error(
      place_text(wal.segment_name(start), start),
      fmt::format("the range starts in this segment, but the archive holds only the WAL from {} to {}",
                  begin.text(), end.text()),
      "Add the segments in between, or choose another start. A base backup that has its own WAL can be named "
      "as a further archive.");
}

std::optional<TimedCommit> first_commit(const WalSource& wal) {
  std::optional<TimedCommit> first;
  for (std::optional<Lsn> from = wal.archive.begin(wal.lineage); from;) {
    try {
      wal.for_each_control_record(*from, kMaxLsn, {Rmgr::kTransaction}, [&](const Record& record) {
        if (is_commit(xact_op(record.info()))) first = {.lsn = record.lsn(), .time = parse_xact_time(record)};
        return !first;
      });
      break;
    } catch (const WalError& error) {
      from = wal.archive.next_segment(wal.lineage, std::max(error.lsn, *from) + 1);
    }
  }
  return first;
}

}  // namespace

std::optional<std::string> early_time_warning(const CommitRange& range, const WalSource& wal) {
  const std::optional<Timestamp> time = range.since ? range.since : range.until;
  if (!time || range.start >= wal.archive.begin(wal.lineage)) return std::nullopt;
  const std::string option = (range.since ? worded("<since> ") : worded("<until> ")) + timestamp_text(*time);
  const std::optional<TimedCommit> first = first_commit(wal);
  if (!first) return "the WAL holds no commit, so it may begin later than " + option;
  if (range.since ? first->time <= *time : first->time < *time) return std::nullopt;
  return fmt::format(
      "the WAL begins later than {}: its first commit is at {} ({}), and any before it are missing", option,
      timestamp_text(first->time), first->lsn.text());
}

ResolvedRange resolve_range(const CommitRange& range, const RangeDefaults& defaults, const TimeRules& times,
                            const WalSource& wal, WalIndex& wal_index) {
  ResolvedRange result;
  if (range.start) result.start = *range.start;
  if (range.since) result.start = std::max(result.start, start_at(*range.since, times.clock, wal, wal_index));
  if (!range.start && !range.since) take_default_start(result, defaults, wal, wal_index);
  check_start(result.start, wal);
  result.end = range.end.value_or(kMaxLsn);
  if (range.until) take_until(result, *range.until, times, wal, wal_index);
  return result;
}

void check_end_reached(Lsn position, Lsn end, const WalSource& wal) {
  if (end == kMaxLsn || end <= position + kLongPageHeaderSize) return;
  const Lsn next = wal.archive.end(wal.lineage) < end ? wal.archive.end(wal.lineage) : position;
  throw Error(place_text(wal.segment_name(next), position),
              fmt::format("the WAL ends here, before the range does at {}", end.text()),
              worded("Add this segment and those after it, or leave out <end>."));
}

}  // namespace walsift
