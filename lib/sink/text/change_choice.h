// Chooses the changes to print.
#pragma once

#include <set>

#include "rows/filter/filtered_reader.h"

namespace walsift {

// Which changes are wanted. A gap always is, unless it is another transaction's.
struct ChangeChoice {
  TableFilter filter;
  std::set<Xid> xids;  // empty for all
  std::set<Op> ops;    // empty for all

  bool has_transaction(const Change& change) const {
    return xids.empty() || xids.contains(change.commit.xid) ||
           (change.op == Op::kGap && change.commit.xid == Xid{});
  }
  bool has_op(Op op) const { return ops.empty() || ops.contains(op) || op == Op::kGap; }

  // Throws if one of `xids` is not among those that had a chosen change.
  void require_xids(const std::set<Xid>& found) const;
};

}  // namespace walsift
