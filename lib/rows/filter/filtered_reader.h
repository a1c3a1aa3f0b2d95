// Rows as their column list and filter leave them.
#pragma once

#include <set>

#include "rows/filter/plan_cache.h"
#include "rows/filter/predicate.h"
#include "rows/filter/table_filter.h"
#include "rows/row_reader.h"

namespace walsift {

// How an update shows whose row enters or leaves a row filter: a copy needs an insert or a delete.
enum class Crossings : std::uint8_t { kForACopy, kAsUpdates };
enum class Crossing : std::uint8_t { kNone, kEnters, kLeaves };

// A change as the entries let it be seen.
struct FilteredRow {
  Op op{};
  Crossing crossing = Crossing::kNone;
  std::span<const std::size_t> columns;  // the chosen ones
  // A value for each of the table's columns, chosen or not. Empty if `op` has no such image.
  std::span<const Value> before, after;

  bool has_before() const { return op == Op::kUpdate || op == Op::kDelete; }
  bool has_after() const { return op == Op::kInsert || op == Op::kUpdate || op == Op::kReload; }
};

// Reads the rows of changes through a TableFilter. Use one per thread, and keep it from batch to batch.
class FilteredReader {
 public:
  explicit FilteredReader(TableFilter filter, Crossings crossings = Crossings::kForACopy)
      : filter_(std::move(filter)), crossings_(crossings) {}

  // Null if the row filter hides the change; truncates, DDL and gaps always pass. The result lives until
  // the next call. Throws if an unknown value leaves the filter undecided.
  const FilteredRow* read(const ChangeBatch& batch, const Change& change);
  // Whether the change's unknown values may matter to a reader of these `ops` (none for all): it is shown
  // with one, or they leave the filter undecided. With `whole_rows`, those of every column count.
  bool misses_unknowns(const ChangeBatch& batch, const Change& change, const std::set<Op>& ops = {},
                       bool whole_rows = false);

 private:
  void cross(Crossing crossing);
  bool passes(const Predicate& filter, std::span<const Value> row, const Change& change);

  TableFilter filter_;
  Crossings crossings_;
  PlanCache<TablePlan> plans_;
  RowReader reader_;
  RowContext context_;
  FilteredRow row_;
};

}  // namespace walsift
