// The listing of a range's transactions.
#pragma once

#include <functional>

#include "inspect/txns/ddl_log.h"
#include "inspect/txns/transaction_filter.h"
#include "rows/decode.h"

namespace walsift {

enum class TransactionOrder : std::uint8_t { kEnd, kSize, kRows, kDuration };

struct ListingOptions {
  CommitRange range;
  bool names_files = true;   // if there is a source, such as a backup in the archive's repository
  DatabaseChoice databases;  // whose files get names, if it spans databases
  TransactionFilter filter;
  TransactionOrder order = TransactionOrder::kEnd;  // the others put the greatest first
  std::uint64_t limit = UINT64_MAX;
};

// Lists the transactions of a range. Making it reads the catalog's changes, if there is a catalog.
class TransactionListing {
 public:
  using Visit = std::function<void(const Transaction&)>;

  // Throws a UsageError for a table that the range is known not to have.
  TransactionListing(const WalSource& wal, const SourceOptions& source, ListingOptions options);

  // Damage ends the listing, and is returned. What `visit` gets stays valid as long as this object.
  std::optional<Error> run(const Visit& visit);

  const RelationNames* names() const { return names_ ? &*names_ : nullptr; }
  const DdlLog& ddl() const { return ddl_; }
  Lsn end() const { return end_; }
  // The patterns that match no name, but may mean a table whose name is in doubt.
  const std::vector<UsageError>& mismatches() const { return mismatches_; }
  // The exclusions that match no table.
  const std::vector<std::string>& idle_exclusions() const { return idle_exclusions_; }

  // These two are for after `run`.
  bool may_miss_tables() const;
  std::string empty_result_text() const;

 private:
  void find_range(const SourceOptions& source);
  std::optional<Xid> oldest_open_at_start(Lsn from) const;
  void take(Transaction&& transaction, const Visit& visit);
  void keep_greatest();
  Error explain(const WalError& damage, RecordReader& reader) const;

  const WalSource& wal_;
  ListingOptions options_;
  StartPoint first_;  // early enough for all the records of what is listed
  Lsn start_, end_ = kMaxLsn;
  DdlLog ddl_;
  std::optional<RelationNames> names_;
  std::vector<UsageError> mismatches_;
  std::vector<std::string> idle_exclusions_;
  std::optional<Lsn> damaged_at_;
  std::uint64_t listed_ = 0;
  std::vector<Transaction> ranked_;
};

}  // namespace walsift
