// Chooses the transactions to list.
#pragma once

#include <set>

#include "inspect/txns/transaction.h"

namespace walsift {

enum class Operation : std::uint8_t { kInsert, kUpdate, kDelete, kTruncate, kDrop, kDdl };

// A transaction must meet every condition, and an empty list is none. One of its changes must be of a wanted
// operation and in a wanted table together.
struct TransactionFilter {
  std::set<Xid> xids;
  std::set<Fate> outcomes;
  std::set<Operation> operations;
  std::vector<TablePattern> tables;    // these must have been chosen in the RelationNames
  std::vector<TablePattern> excluded;  // and these excluded there
  std::set<RelFile> files;             // wanted besides the tables
  std::uint64_t min_size = 0;
  std::uint64_t min_rows = 0;

  bool accepts(const Transaction& transaction) const;
  // Those of the wanted operations in the wanted tables.
  std::uint64_t count_rows(const Transaction& transaction) const;
  bool wants_all_tables() const { return tables.empty() && files.empty(); }

 private:
  bool wants(Operation operation) const { return operations.empty() || operations.contains(operation); }
  bool wants(const Ddl& step) const;
};

}  // namespace walsift
