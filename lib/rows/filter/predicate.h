// Row filters, compiled for a table.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>

#include "base/arena.h"
#include "catalog/table.h"
#include "rows/filter/expression.h"

namespace walsift {

// What a compiled expression works on. Its results may point into the row or the arena.
struct RowContext {
  std::span<const Value> row;
  Arena arena{4096};
  Buffer scratch;
};

using Evaluator = std::function<Value(RowContext&)>;

// A row filter compiled for one version of a table. Threads may share it.
class Predicate {
 public:
  // Throws UsageError for all that it could not evaluate exactly as PostgreSQL does.
  Predicate(const Expression& condition, const Table& table);

  // NULL counts as false. Nothing if the answer depends on an unknown value.
  std::optional<bool> accepts(std::span<const Value> row, RowContext& context) const;

  // The names of the columns that it reads.
  const std::set<std::string>& columns() const { return columns_; }

 private:
  Evaluator condition_;
  std::set<std::string> columns_;
};

void collect_columns(const Expression& expression, std::set<std::string>& names);

// The index of a column, or a UsageError with the nearest name.
std::size_t find_column(const Table& table, std::string_view name);

}  // namespace walsift
