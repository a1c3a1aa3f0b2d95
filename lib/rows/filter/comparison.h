// Comparisons in row filters.
#pragma once

#include "rows/filter/operand.h"

namespace walsift {

// How the values of one type compare.
struct Comparison {
  std::weak_ordering (*compare)(Bytes a, Bytes b);
  bool sortable = true;  // false if `compare` only tells equal from unequal
  // Why `compare` is not PostgreSQL's order, or empty if it is.
  std::string order_obstacle;
};

// Casts the operands as PostgreSQL does before it compares them. IN casts its list to the type of the value,
// where an operator would widen the value instead, which makes a difference for `real`.
Comparison unify(std::span<Operand> operands, bool is_in_list, const Casts& casts, const Table& table);

// The collation that decides among these. Refuses one that may not be deterministic.
Collation common_collation(std::span<const Operand> operands, const Table& table);

}  // namespace walsift
