#include "wal/range/moment.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/option_names.h"
#include "pg/record/xact.h"
#include "pg/record/xlog.h"
#include "pg/time.h"

namespace walsift {
namespace {

constexpr auto kMomentPollInterval = std::chrono::milliseconds(100);

// The record was written no earlier than this.
Timestamp time_shown_by(const Record& record) {
  if (record.rmgr() == Rmgr::kTransaction) {
    const XactOp op = xact_op(record.info());
    return is_commit(op) || is_abort(op) ? parse_xact_time(record) : kTimestampMinusInfinity;
  }
  const XlogOp op = xlog_op(record.info());
  if (is_checkpoint(op)) return parse_checkpoint(record).time;
  if (op == XlogOp::kEndOfRecovery) return parse_end_of_recovery(record).time;
  return op == XlogOp::kRestorePoint ? parse_restore_point(record).time : kTimestampMinusInfinity;
}

// Moves `search` on, also if it then throws.
void read_clock(MomentSearch& search, const WalSource& wal, bool& met_commit) {
  ReadOptions options = wal.control_options(search.lsn, kMaxLsn, {Rmgr::kXlog, Rmgr::kTransaction});
  options.polling = true;
  RecordReader reader(wal.archive, std::move(options), wal.pool);
  const auto take = [&](const Record& record) {
    const Timestamp time = time_shown_by(record);
    const bool commits = record.rmgr() == Rmgr::kTransaction && is_commit(xact_op(record.info()));
    met_commit = met_commit || commits;
    search.vouched = std::max(search.vouched, time);
    search.lsn = record.lsn();
    return !commits || time < search.time;
  };
  Record record;
  try {
    while (const auto chunk = reader.next()) {
      if (!wal.visit_chunk(*chunk, record, take)) return;
    }
  } catch (const WalError&) {
    search.lsn = std::max(search.lsn, reader.position());
    throw;
  }
  search.lsn = std::max(search.lsn, reader.position());
}

// A checkpoint has the time of its start, so this reads back as far as the last commit.
MomentSearch read_last_moment(Timestamp time, const WalSource& wal) {
  const Lsn begin = wal.archive.begin(wal.lineage), end = wal.archive.end(wal.lineage);
  for (std::uint64_t stretch = wal.archive.identity().segment_size;; stretch *= 2) {
    const Lsn start{end.value - std::min(stretch, end - begin)};
    MomentSearch search{.time = time};
    bool met_commit = false;
    for (std::optional<Lsn> from = start; from;) {
      search.lsn = *from;
      try {
        read_clock(search, wal, met_commit);
        break;
      } catch (const WalError& error) {
        from = wal.archive.next_segment(wal.lineage, std::max(error.lsn, *from) + 1);
      }
    }
    if (met_commit || start == begin) return search;
  }
}

Lsn vouched_lsn(const MomentSearch& search, std::string_view option, const OutsideClock& clock,
                const WalSource& wal) {
  if (search.reached()) return search.lsn;
  const Timestamp last = std::max(search.vouched, clock(search.lsn).value_or(kTimestampMinusInfinity));
  if (last >= search.time) return search.lsn;
  throw Error(
      place_text(wal.segment_name(search.lsn), search.lsn),
      fmt::format("the WAL ends here, before {} {}: {}", option, timestamp_text(search.time),
                  last == kTimestampMinusInfinity
                      ? "it shows no time at all"
                      : "the last moment that it can vouch for is " + timestamp_text(last)),
      fmt::format(
          "Later commits may not be archived yet. Add the server's data directory as a further "
          "ARCHIVE, or have it log the time and archive its segment: `SELECT "
          "pg_create_restore_point('now'), pg_switch_wal()`. Or give an earlier time, or leave out {}.",
          option));
}

}  // namespace

MomentSearch seek_moment(Timestamp time, const WalSource& wal, WalIndex& wal_index) {
  const std::optional<Lsn> commit = wal_index.first_commit_since(time);
  return commit ? MomentSearch{time, *commit, time} : read_last_moment(time, wal);
}

// The caller first gets to read what lies before damage.
void seek_further(MomentSearch& search, const WalSource& wal) {
  const Lsn from = search.lsn;
  bool met_commit = false;
  try {
    read_clock(search, wal, met_commit);
  } catch (const WalError&) {
    if (search.lsn == from) throw;
  }
}

void await_since(Archive& archive, WalSource& wal, const CommitRange& range, const std::atomic<bool>* stop) {
  if (!range.since) return;
  MomentSearch search = read_last_moment(*range.since, wal);
  while (!search.reached() && (stop == nullptr || !*stop)) {
    std::this_thread::sleep_for(kMomentPollInterval);
    archive.refresh();
    try {
      Lineage latest = archive.lineage(range.timeline);
      search.lsn = std::min(search.lsn, latest.fork_from(wal.lineage));
      wal.lineage = std::move(latest);
      seek_further(search, wal);
    } catch (const Error&) {  // a file may be half copied, and decoding reports the damage that matters
      search = read_last_moment(search.time, wal);
    }
  }
}

Lsn start_at(Timestamp since, const OutsideClock& clock, const WalSource& wal, WalIndex& wal_index) {
  return vouched_lsn(seek_moment(since, wal, wal_index), worded("<since>"), clock, wal);
}

Lsn end_at(const MomentSearch& until, Lsn end, const OutsideClock& clock, const WalSource& wal) {
  return end <= until.lsn ? end : vouched_lsn(until, worded("<until>"), clock, wal);
}

void check_moments(const CommitRange& range, const OutsideClock& clock, const WalSource& wal) {
  if (!range.since && !range.until) return;
  MomentSearch last = read_last_moment(kTimestampInfinity, wal);
  if (range.since) {
    last.time = *range.since;
    vouched_lsn(last, worded("<since>"), clock, wal);
  }
  if (range.until) {
    last.time = *range.until;
    end_at(last, range.end.value_or(kMaxLsn), clock, wal);
  }
}

}  // namespace walsift
