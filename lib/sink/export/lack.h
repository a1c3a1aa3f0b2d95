// What ends a pass over the WAL when the export lacks the rows of some tables.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "catalog/table.h"
#include "sink/columnar/converter.h"

namespace walsift {

using TableList = std::vector<std::shared_ptr<const Table>>;

// A table whose exported rows, with the changes that the WAL shows, do not give its rows after a commit.
struct Lack {
  std::shared_ptr<const Table> root;
  std::string cause;
  bool unlogged = false;  // no backup has them either
};

// `Recovery` meets it, once all before the commit is published.
class RowsLacking : public TransactionError {
 public:
  RowsLacking(Lsn commit, std::vector<Lack> lacks, TableList arrivals = {})
      : TransactionError(commit, Error("at " + commit.text(), lacks.front().cause, {})),
        lacks_(std::move(lacks)),
        arrivals_(std::move(arrivals)) {}

  const std::vector<Lack>& lacks() const { return lacks_; }
  // If there are any, their rows from before the commit are enough, and the commit's steps do the rest. So a
  // name passes on in one move, and an attach does not load the other partitions.
  const TableList& arrivals() const { return arrivals_; }

 private:
  std::vector<Lack> lacks_;
  TableList arrivals_;
};

}  // namespace walsift
