#include "filter/filtered_reader.h"

#include <fmt/core.h>

namespace walsift {

std::optional<FilteredRow> FilteredReader::read(const ChangeBatch& batch, const Change& change) {
  FilteredRow row{.op = change.op};
  if (!change.has_before() && !change.has_after()) return row;
  const TablePlan& plan =
      plans_.get(batch, *change.table, [this](const Table& table) { return filter_.plan(table); });
  row.columns = plan.columns;
  if (change.has_before()) row.before = reader_.before(batch, change);
  if (change.has_after()) row.after = reader_.after(batch, change);
  if (plan.filter) {
    const bool before = change.has_before() && passes(*plan.filter, row.before, change);
    const bool after = change.has_after() && passes(*plan.filter, row.after, change);
    if (!before && !after) return std::nullopt;
    if (!before) row.before = {};
    if (!after) row.after = {};
    if (change.op == Op::kUpdate && before != after) row.op = after ? Op::kInsert : Op::kDelete;
  }
  return row;
}

bool FilteredReader::passes(const Predicate& filter, std::span<const Value> row, const Change& change) {
  if (const std::optional<bool> accepted = filter.accepts(row, context_)) return *accepted;
  throw Error(fmt::format("at {}", change.lsn.text()),
              fmt::format("the row filter of {} needs a value that the WAL does not hold",
                          change.table->qualified_name()),
              "Add --base-backup with a backup from before the range, or filter on other columns.");
}

}  // namespace walsift
