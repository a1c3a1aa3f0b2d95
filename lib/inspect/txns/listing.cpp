#include "inspect/txns/listing.h"

#include <fmt/core.h>

#include <algorithm>

#include "inspect/txns/sieve.h"
#include "inspect/txns/tracker.h"
#include "pg/record/standby.h"
#include "rows/source/backup_choice.h"
#include "rows/source/snapshot_source.h"
#include "wal/range/resolve.h"

namespace walsift {

TransactionListing::TransactionListing(const WalSource& wal, const SourceOptions& source,
                                       ListingOptions options)
    : wal_(wal), options_(std::move(options)) {
  find_range(source);
  if (options_.names_files && (!options_.filter.tables.empty() || has_source(source, wal.archive))) {
    names_.emplace(source, options_.databases, wal_, first_.lsn, end_,
                   [this](const Catalog& first, const CatalogHistory& history, Lsn start) {
                     ddl_.read(first, history, start);
                   });
  }
  for (const TablePattern& pattern : options_.filter.tables) {
    const bool has_files = names_.value().choose(pattern);
    if (has_files || ddl_.concerns(pattern)) continue;
    if (!names_->may_lack_names()) names_->reject(pattern);
    mismatches_.push_back(names_->mismatch(pattern));
  }
  for (const TablePattern& pattern : options_.filter.excluded) {
    if (!(names_ && names_->exclude(pattern)) && !ddl_.concerns(pattern))
      idle_exclusions_.push_back(pattern.text());
  }
}

bool TransactionListing::may_miss_tables() const {
  return !mismatches_.empty() || (!options_.filter.tables.empty() && names_ && names_->doubt());
}

std::string TransactionListing::empty_result_text() const {
  const Lsn wal_end = wal_.archive.end(wal_.lineage);
  const Lsn end = std::min(end_, damaged_at_.value_or(wal_end));
  std::string text =
      fmt::format("No transaction matches from {} to {}", std::min(start_, end).text(), end.text());
  if (end < wal_end) return text + ".\n";
  return text +
         ", where the archive ends.\n"
         "A recent one may not be archived yet: `SELECT pg_switch_wal()` has the server archive its current "
         "segment.\n";
}

void TransactionListing::find_range(const SourceOptions& source) {
  CommitRange asked = options_.range;
  const Lsn begin = wal_.archive.begin(wal_.lineage);
  asked.start = std::clamp(asked.start.value_or(begin), begin, wal_.archive.end(wal_.lineage));
  WalIndex index(wal_, FullXid{});
  const ResolvedRange range = resolve_range(asked, {}, {snapshot_clock(source, wal_)}, wal_, index);
  start_ = range.start;
  end_ = range.end;
  first_ = index.before(start_);
  if (first_.horizon == kMaxFullXid || first_.lsn == begin) return;
  if (const std::optional<Xid> oldest = oldest_open_at_start(first_.lsn))
    first_ = index.before(first_.lsn, widen(*oldest, first_.horizon));
}

// What is open at the start either ends before the next list of running transactions, or is in it.
std::optional<Xid> TransactionListing::oldest_open_at_start(Lsn from) const {
  std::optional<Xid> oldest;
  const auto note = [&](Xid xid) {
    if (!oldest || precedes(xid, *oldest)) oldest = xid;
  };
  const auto take_record = [&](const Record& record) {
    if (record.rmgr() == Rmgr::kStandby) {
      if (standby_op(record.info()) != StandbyOp::kRunningXacts) return true;
      note(parse_running_xacts(record).oldest_running_xid);
      return false;
    }
    const XactOp op = xact_op(record.info());
    if (record.lsn() >= start_ && (is_commit(op) || is_abort(op))) note(parse_xact_end(record).xid);
    return true;
  };
  try {
    wal_.for_each_control_record(from, kMaxLsn, {Rmgr::kTransaction, Rmgr::kStandby}, take_record);
  } catch (const WalError&) {  // NOLINT(bugprone-empty-catch): `run` reports it when it gets there
  }
  return oldest;
}

std::optional<Error> TransactionListing::run(const Visit& visit) {
  const CatalogFacts catalog{names(), names_ ? &ddl_ : nullptr};
  ReadOptions read{.lineage = wal_.lineage, .start = first_.lsn, .end = end_, .indexes = true};
  const auto sieve = TransactionSieve::make(wal_, read, first_.horizon, start_, catalog, options_.filter);
  if (sieve) read.follows = [&](const TouchedFile& touched, Lsn lsn) { return sieve->follows(touched, lsn); };
  TransactionTracker tracker(wal_, first_.horizon, start_, catalog,
                             [&](Transaction&& transaction) { take(std::move(transaction), visit); });
  RecordReader reader(wal_.archive, std::move(read), wal_.pool);
  std::optional<Error> failure;
  try {
    while (listed_ < options_.limit) {
      const auto chunk = reader.next();
      if (!chunk) break;
      for (const RawRecord record : chunk->records) {
        try {
          tracker.take(record);
        } catch (Error& error) {
          error.locate(place_text(chunk->file, record.lsn));
          throw;
        }
      }
    }
  } catch (const WalError& damage) {
    damaged_at_ = damage.lsn;
    failure = explain(damage, reader);
  }
  // What has not ended belongs to a later range, unless it is asked for. Damage may hide its end.
  if (!failure && (end_ == kMaxLsn || !options_.filter.outcomes.empty())) tracker.report_unended();
  keep_greatest();
  for (const Transaction& transaction : ranked_) visit(transaction);
  return failure;
}

Error TransactionListing::explain(const WalError& damage, RecordReader& reader) const {
  const std::optional<Lsn> resumed = reader.skip_damage();
  const std::uint32_t size = wal_.archive.identity().segment_size;
  // Reading back from any earlier start would meet the damage again.
  const Lsn next{(std::max(damage.lsn.value / size + 1, resumed.value_or(Lsn{}).value / size)) * size};
  return {damage.place(), damage.cause(),
          fmt::format("The list ends here.{} `walsift verify` explains the damage.",
                      resumed && next < wal_.archive.end(wal_.lineage)
                          ? fmt::format(" --start {} goes on behind it.", next.text())
                          : "")};
}

void TransactionListing::take(Transaction&& transaction, const Visit& visit) {
  if (listed_ == options_.limit || !options_.filter.accepts(transaction)) return;
  if (options_.order == TransactionOrder::kEnd) {
    ++listed_;
    visit(transaction);
    return;
  }
  ranked_.push_back(std::move(transaction));
  if (ranked_.size() / 2 > options_.limit) keep_greatest();
}

void TransactionListing::keep_greatest() {
  std::ranges::stable_sort(ranked_, std::greater{}, [&](const Transaction& transaction) {
    if (options_.order == TransactionOrder::kRows) return options_.filter.count_rows(transaction);
    return options_.order == TransactionOrder::kSize ? transaction.size
                                                     : static_cast<std::uint64_t>(transaction.min_duration);
  });
  if (ranked_.size() > options_.limit) ranked_.resize(options_.limit);
}

}  // namespace walsift
