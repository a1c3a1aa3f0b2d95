// The tables in which pg_repack and pg_squeeze build a table's new files. An export leaves them out.
//
// They stay selected, as their large values become the other table's with the swap.
#pragma once

#include <set>

#include "catalog/table.h"
#include "sink/columnar/converter.h"

namespace walsift {

// repack.log_OID or repack.table_OID.
bool is_repack_table(const Table& table);

// pg_squeeze makes tmp_OID beside the table, and drops it in the same transaction. Only that tells it from a
// table of the user's.
bool may_be_squeeze_table(const Table& table);

// Tables that were taken for pg_squeeze's have outlasted their transaction, which must be read again.
class MistakenForScratch : public TransactionError {
 public:
  MistakenForScratch(Lsn commit, std::set<Oid> tables)
      : TransactionError(commit, Error("a table was taken for one of pg_squeeze's")),
        tables_(std::move(tables)) {}

  const std::set<Oid>& tables() const { return tables_; }

 private:
  std::set<Oid> tables_;
};

}  // namespace walsift
