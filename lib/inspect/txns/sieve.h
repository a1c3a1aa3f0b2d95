// Lets a listing for a few tables pass over most of the WAL. A transaction is described by all its records,
// so a first pass, over just those tables, finds the transactions that may be listed.
#pragma once

#include <optional>
#include <vector>

#include "inspect/txns/tracker.h"
#include "inspect/txns/transaction_filter.h"

namespace walsift {

class TransactionSieve {
 public:
  // Nothing if that would save little, or meets damage. The arguments are those of the listing's own pass.
  static std::optional<TransactionSieve> make(const WalSource& wal, ReadOptions options, FullXid horizon,
                                              Lsn start, CatalogFacts catalog,
                                              const TransactionFilter& filter);

  // As ReadOptions::follows.
  bool follows(const TouchedFile& touched, Lsn lsn) const;

 private:
  struct Candidate {
    Lsn end;
    Xid oldest;  // of this one and all that end later
  };

  TransactionSieve(const RelationNames& names, const TransactionFilter& filter)
      : names_(&names), filter_(&filter) {}

  bool may_be_chosen(const RelFile& file, Lsn lsn) const;
  void note(const Transaction& transaction);
  bool order_candidates();

  const RelationNames* names_;
  const TransactionFilter* filter_;
  std::vector<Candidate> candidates_;
  Lsn all_until_;
};

}  // namespace walsift
