#include "inspect/txns/transaction.h"

#include <algorithm>
#include <array>

namespace walsift {

std::string_view outcome_name(Fate outcome) {
  constexpr auto kNames = std::to_array<std::string_view>({"committed", "aborted", "prepared", "open"});
  return kNames.at(static_cast<std::size_t>(outcome));
}

std::string TableRows::label() const { return name != nullptr ? name->relation : file_text(file); }

std::string Transaction::label(const TableRows& table) const {
  return table.name != nullptr ? in_database(table.label()) : table.label();
}

RowCounts Transaction::total() const {
  RowCounts sum;
  for (const TableRows& table : tables) sum += table.rows;
  return sum;
}

bool Transaction::ddl_loses_data() const { return std::ranges::any_of(ddl, &Ddl::loses_data); }

bool Transaction::loses_data() const {
  const RowCounts rows = total();
  return outcome == Fate::kCommitted && (rows.deleted > 0 || rows.updated > 0 || ddl_loses_data());
}

}  // namespace walsift
