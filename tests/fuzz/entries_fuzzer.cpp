// Table entries: parsed, compiled for a table with a column of each comparable type, and run on some rows.

#include "catalog/table_builder.h"
#include "rows/filter/predicate.h"
#include "rows/filter/table_filter.h"
#include "support.h"

namespace walsift::fuzz {

// In the table `pool`, each column has a default.
void run(std::uint8_t mode, Bytes input) {
  static const std::shared_ptr<const Table> kTable = [] {
    Catalog catalog = snapshot().catalog;
    store_printed_defaults(catalog);
    const auto found = std::ranges::find_if(catalog.all<ClassRow>(),
                                            [](const auto& each) { return each.second.name == "pool"; });
    return TableBuilder(catalog).table(found->second.oid)->table;
  }();
  const TableFilter filter({std::string(as_text(input))});
  Table table = *kTable;
  table.bindings = filter.selection().selector->bind(table, {});
  filter.unmatched();
  const TablePlan plan = filter.plan(table);
  if (!plan.filter) return;
  std::vector<Value> row;
  for (const Column& column : kTable->columns) row.push_back(column.missing.value());
  RowContext context;
  const std::optional<bool> whole = plan.filter->accepts(row, context);
  row[mode % row.size()] = {.state = Value::State::kUnknown, .bytes = {}};
  const std::optional<bool> partial = plan.filter->accepts(row, context);
  require(!partial || !whole || partial == whole, "an answer without a value holds whatever that value is");
}

}  // namespace walsift::fuzz
