#include "rows/extract/moment_choice.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/option_names.h"
#include "pg/record/database.h"
#include "pg/record/xact.h"
#include "pg/record/xlog.h"
#include "pg/time.h"
#include "rows/source/backup_choice.h"
#include "rows/source/snapshot_source.h"
#include "storage/io/patience.h"

namespace walsift {
namespace {

constexpr Timestamp kWholeSecond = 1'000'000;

// Visits the control records before `end` in ever longer stretches, the latest first and each in WAL order,
// until the start of one `is_enough`. Returns the latest damage that it has passed over.
std::optional<WalError> search_backwards(const WalSource& wal, Lsn end, const auto& visit,
                                         const auto& is_enough) {
  const Lsn begin = wal.archive.begin(wal.lineage);
  std::optional<WalError> damage;
  for (std::uint64_t stretch = wal.archive.identity().segment_size; end > begin; stretch *= 2) {
    const Lsn start =
        round_down(Lsn{end.value - std::min(stretch, end - begin)}, wal.archive.identity().segment_size);
    for (std::optional<Lsn> from = std::max(start, begin); from && *from < end;) {
      try {
        wal.for_each_control_record(*from, end, {Rmgr::kXlog, Rmgr::kTransaction, Rmgr::kDatabase},
                                    [&](const Record& record) {
                                      visit(record);
                                      return true;
                                    });
        break;
      } catch (const WalError& error) {
        if (!damage) damage = error;
        from = wal.archive.next_segment(wal.lineage, std::max(error.lsn, *from) + 1);
      }
    }
    if (is_enough(start)) break;
    end = start;
  }
  return damage;
}

bool is_checkpoint_record(const Record& record) {
  return record.rmgr() == Rmgr::kXlog && is_checkpoint(xlog_op(record.info()));
}

bool is_commit_record(const Record& record) {
  return record.rmgr() == Rmgr::kTransaction && is_commit(xact_op(record.info()));
}

std::optional<Timestamp> last_time_before(Lsn lsn, const WalSource& wal) {
  std::optional<Timestamp> last;
  const auto visit = [&](const Record& record) {
    if (is_commit_record(record)) last = std::max(last, std::optional(parse_xact_time(record)));
    if (is_checkpoint_record(record)) last = std::max(last, std::optional(parse_checkpoint(record).time));
  };
  search_backwards(wal, lsn, visit, [&](Lsn) { return last.has_value(); });
  return last;
}

class TransactionSearch {
 public:
  explicit TransactionSearch(Xid xid) : xid_(xid) {}

  void take(const Record& record) {
    if (record.rmgr() == Rmgr::kTransaction) {
      take_end(record);
    } else if (record.rmgr() == Rmgr::kDatabase) {
      if (record.xid() == xid_ && database_op(record) == DatabaseOp::kDrop)
        dropped_ = parse_database_drop(record).database;
    } else if (is_checkpoint_record(record)) {
      // Its numbers are those of its redo point, which may lie minutes before it.
      const auto checkpoint = parse_checkpoint(record);
      if (!precedes(xid_, narrow(checkpoint.next_xid))) earliest_ = std::max(earliest_, checkpoint.redo);
    }
  }

  // DROP DATABASE names its database just before its commit, which may be the first record of a segment.
  bool is_over(Lsn searched_from, std::uint64_t segment_size) const {
    if (searched_from <= earliest_) return true;
    return end_ && (!may_drop_database_ || dropped_ != Oid{} || end_->lsn - searched_from >= segment_size);
  }

  FoundMoment result(const std::optional<WalError>& damage, const WalSource& wal) const {
    if (end_ && has_committed_) return {end_->lsn, dropped_ != Oid{} ? dropped_ : end_->database};
    if (end_) {
      throw Error("at " + end_->lsn.text(),
                  fmt::format("transaction {} was rolled back, so it has changed nothing", raw(xid_)),
                  worded("For the tables as they stood then, pass <at> {}.", end_->lsn.text()));
    }
    if (damage) throw WalError(*damage);
    throw Error(
        fmt::format("the WAL of timeline {} holds no commit of transaction {}", wal.lineage.tip(), raw(xid_)),
        worded("If its segment is not archived yet, add the server's data directory as a further ARCHIVE. "
               "If a failover has left it behind, pass <timeline>."));
  }

 private:
  void take_end(const Record& record) {
    const XactOp op = xact_op(record.info());
    if (!is_commit(op) && !is_abort(op)) return;
    const XactEnd end = parse_xact_end(record);
    bool is_it = end.xid == xid_;
    for (const Xid subxid : end.subxids) is_it = is_it || subxid == xid_;
    if (!is_it) return;
    end_ = {record.lsn(), end.invalidations.empty() ? Oid{} : end.database};
    has_committed_ = is_commit(op);
    may_drop_database_ = !end.invalidations.empty() && end.dropped_files.empty();
  }

  Xid xid_;
  std::optional<FoundMoment> end_;
  Oid dropped_{};
  bool has_committed_ = false;
  bool may_drop_database_ = false;
  Lsn earliest_;  // there the number was still to be given out
};

FoundMoment find_commit(Xid xid, const WalSource& wal) {
  TransactionSearch search(xid);
  const std::optional<WalError> damage = search_backwards(
      wal, wal.archive.end(wal.lineage), [&](const Record& record) { search.take(record); },
      [&](Lsn start) { return search.is_over(start, wal.archive.identity().segment_size); });
  return search.result(damage, wal);
}

MomentSearch seek_time(Timestamp time, const WalSource& wal) {
  WalIndex wal_index(wal, FullXid{});
  return seek_moment(time, wal, wal_index);
}

[[noreturn]] void refuse_late_moment(const std::string& moment, Lsn end, const SourceOptions& source,
                                     const WalSource& wal) {
  throw Error(place_text(wal.segment_name(end), end), "the WAL ends here, before " + moment,
              fmt::format("{}Later commits may not be archived yet: add the server's data directory as a "
                          "further ARCHIVE, or run `SELECT pg_create_restore_point('now'), pg_switch_wal()`.",
                          reachable_moments(source, wal)));
}

Lsn find_time(Timestamp time, const SourceOptions& source, const WalSource& wal) {
  const MomentSearch search = seek_time(time, wal);
  if (!search.reached() && snapshot_clock(source, wal)(search.lsn) < time)
    refuse_late_moment(timestamp_text(time), search.lsn, source, wal);
  return search.lsn;
}

// A backup with WAL of its own may end after the archive does.
void check_wal_reaches(Lsn lsn, const SourceOptions& source, const WalSource& wal) {
  if (lsn.value <= wal.archive.end(wal.lineage).value - wal.archive.identity().segment_size) return;
  const Lsn end = seek_time(kTimestampInfinity, wal).lsn;
  if (lsn > end + kLongPageHeaderSize && lsn != BackupChoice(source, wal, {.lsn = lsn}).end())
    refuse_late_moment(lsn.text(), end, source, wal);
}

std::string moment_text(Lsn lsn, std::optional<Timestamp> time) {
  return time ? fmt::format("{} ({})", lsn.text(), timestamp_text(*time)) : lsn.text();
}

}  // namespace

FoundMoment find_moment(const MomentChoice& choice, const SourceOptions& source, const WalSource& wal) {
  if (choice.before) return find_commit(*choice.before, wal);
  if (choice.time) return {find_time(*choice.time, source, wal)};
  if (!choice.lsn) return {seek_time(kTimestampInfinity, wal).lsn};
  check_wal_reaches(*choice.lsn, source, wal);
  return {*choice.lsn};
}

// Both times can be asked for as they are printed. A checkpoint's has lost its fraction.
std::string reachable_moments(const SourceOptions& source, const WalSource& wal, Lsn damage) try {
  const Lsn earliest = BackupChoice(source, wal, {.lsn = Lsn{}}).end();
  const Lsn latest = std::max(earliest, damage != kMaxLsn ? damage : seek_time(kTimestampInfinity, wal).lsn);
  std::optional<Timestamp> first = last_time_before(earliest, wal);
  const std::optional<Timestamp> last = last_time_before(latest, wal);
  if (first) *first += kWholeSecond - *first % kWholeSecond;
  return fmt::format("The earliest moment that can be reached is {}, and the latest {}is {}. ",
                     moment_text(earliest, first <= last ? first : std::nullopt),
                     damage != kMaxLsn ? "before this " : "", moment_text(latest, last));
} catch (const Interruption&) {
  throw;
} catch (const Error&) {
  return {};
}

}  // namespace walsift
