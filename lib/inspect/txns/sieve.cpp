#include "inspect/txns/sieve.h"

#include <algorithm>
#include <ranges>

#include "storage/io/patience.h"

namespace walsift {
namespace {

// The first pass gives up once it has had this much, and a quarter of the WAL besides.
constexpr std::uint64_t kSieveAllowance = std::uint64_t{4} << 20;

}  // namespace

std::optional<TransactionSieve> TransactionSieve::make(const WalSource& wal, ReadOptions options,
                                                       FullXid horizon, Lsn start, CatalogFacts catalog,
                                                       const TransactionFilter& filter) {
  if (catalog.names == nullptr || catalog.names->may_lack_names() || filter.wants_all_tables())
    return std::nullopt;
  TransactionSieve sieve(*catalog.names, filter);
  // What depends on the records that this pass lacks must rule nothing out.
  TransactionFilter loose = filter;
  loose.xids.clear();
  loose.outcomes.clear();
  loose.min_size = loose.min_rows = 0;
  TransactionTracker tracker(wal, horizon, start, catalog, [&](Transaction&& transaction) {
    if (loose.accepts(transaction)) sieve.note(transaction);
  });
  options.follows = [&](const TouchedFile& touched, Lsn lsn) {
    return sieve.may_be_chosen(touched.file, lsn);
  };
  RecordReader reader(wal.archive, options, wal.pool);
  try {
    std::uint64_t size = 0;
    while (const auto chunk = reader.next()) {
      for (const RawRecord record : chunk->records) {
        tracker.take(record);
        size += record.size();
      }
      if (size > kSieveAllowance + (reader.position() - options.start) / 4) return std::nullopt;
    }
  } catch (const Interruption&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;  // The listing reports it when it gets there.
  }
  tracker.report_unended();
  return sieve.order_candidates() ? std::optional(std::move(sieve)) : std::nullopt;
}

// A file gets another name only where a system catalog changes.
bool TransactionSieve::may_be_chosen(const RelFile& file, Lsn lsn) const {
  if (file.database == Oid{} || filter_->files.contains(file)) return true;
  const RelationNames::Name* const name = names_->find(file, lsn);
  if (name == nullptr) return names_->has_catalog_of(file.database, lsn);
  return name->chosen || is_built_in(name->file->relation);
}

// With no record of its end, it may be a part of an older transaction, which only records that are lacking
// would tell.
void TransactionSieve::note(const Transaction& transaction) {
  if (transaction.has_ended() && transaction.time) {
    candidates_.push_back({transaction.lsn.value(), transaction.xid});
  } else {
    all_until_ = transaction.has_ended() ? transaction.lsn.value() : kMaxLsn;
  }
}

// False if the xids lie too far apart to be compared.
bool TransactionSieve::order_candidates() {
  constexpr std::uint32_t kQuarter = 1U << 30;
  if (candidates_.empty()) return true;
  const Xid last = candidates_.back().oldest;
  Xid oldest = last;
  for (Candidate& candidate : std::views::reverse(candidates_)) {
    if (raw(candidate.oldest) - raw(last) + kQuarter / 2 > kQuarter) return false;
    if (precedes(candidate.oldest, oldest)) oldest = candidate.oldest;
    candidate.oldest = oldest;
  }
  return true;
}

// A subtransaction's xid is above its parent's.
bool TransactionSieve::follows(const TouchedFile& touched, Lsn lsn) const {
  if (lsn <= all_until_ || may_be_chosen(touched.file, lsn)) return true;
  const auto next = std::ranges::lower_bound(candidates_, lsn, {}, &Candidate::end);
  return next != candidates_.end() && touched.newest_writer != Xid{} &&
         !precedes(touched.newest_writer, next->oldest);
}

}  // namespace walsift
