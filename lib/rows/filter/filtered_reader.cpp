#include "rows/filter/filtered_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/option_names.h"

namespace walsift {

const FilteredRow* FilteredReader::read(const ChangeBatch& batch, const Change& change) {
  row_.op = change.op;
  row_.crossing = Crossing::kNone;
  row_.columns = {};
  row_.before = {};
  row_.after = {};
  if (!change.has_before() && !change.has_after()) return &row_;
  const TablePlan& plan =
      plans_.get(batch, *change.table, [this](const Table& table) { return filter_.plan(table); });
  row_.columns = plan.columns;
  if (change.has_before()) row_.before = reader_.before(batch, change);
  if (change.has_after())
    row_.after = change.has_before() ? reader_.after_sharing(batch, change) : reader_.after(batch, change);
  if (plan.filter) {
    const bool before = change.has_before() && passes(*plan.filter, row_.before, change);
    const bool after = change.has_after() && passes(*plan.filter, row_.after, change);
    if (!before && !after) return nullptr;
    if (change.op == Op::kUpdate && before != after) cross(after ? Crossing::kEnters : Crossing::kLeaves);
  }
  return &row_;
}

bool FilteredReader::misses_unknowns(const ChangeBatch& batch, const Change& change, const std::set<Op>& ops,
                                     bool whole_rows) {
  const FilteredRow* row = nullptr;
  try {
    row = read(batch, change);
  } catch (const Error&) {
    return true;  // if the values do not mend it, the change is refused in its turn
  }
  if (row == nullptr || (!ops.empty() && !ops.contains(row->op))) return false;
  const auto is_unknown = [&](std::size_t column) {
    return (row->has_before() && row->before[column].state == Value::State::kUnknown) ||
           (row->has_after() && row->after[column].state == Value::State::kUnknown);
  };
  return whole_rows || std::ranges::any_of(row->columns, is_unknown);
}

void FilteredReader::cross(Crossing crossing) {
  row_.crossing = crossing;
  if (crossings_ == Crossings::kAsUpdates) return;
  row_.op = crossing == Crossing::kEnters ? Op::kInsert : Op::kDelete;
  (crossing == Crossing::kEnters ? row_.before : row_.after) = {};
}

bool FilteredReader::passes(const Predicate& filter, std::span<const Value> row, const Change& change) {
  if (const std::optional<bool> accepted = filter.accepts(row, context_)) return *accepted;
  throw Error(fmt::format("at {}", change.lsn.text()),
              fmt::format("the row filter of {} needs a value that the WAL does not hold",
                          change.table->qualified_name()),
              worded("Add <base-backup> with a backup from before the range, or filter on other columns."));
}

}  // namespace walsift
