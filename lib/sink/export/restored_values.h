// Puts an export's large values back as they were before some commits.
#pragma once

#include "redo/values/large_values.h"
#include "rows/values/row_values.h"

namespace walsift {

// The store is in use while those commits are decoded, so what is to be done waits in memory.
class RestoredValues {
 public:
  // For a change of one of those commits, and for one that undoes it.
  void note_change(const Change& change);
  void note_undoing(const ChangeBatch& batch, const Change& change);
  std::size_t memory() const { return rows_.bytes.size() + written_.size() * sizeof(written_.front()); }

  // `catalog` is that of the moment before the commits.
  void apply(const Catalog& catalog, RowValues& values) const;

 private:
  ChangeBatch rows_;
  std::map<Oid, std::shared_ptr<const Table>> tables_;
  std::vector<std::pair<Oid, Oid>> written_;  // a table, and the id of a value
};

}  // namespace walsift
