// The columns that a table entry names.
#pragma once

#include <string_view>
#include <vector>

#include "catalog/table.h"
#include "rows/filter/table_entry.h"

// How the column names in a table entry are tied to a table's columns, and stay so.

namespace walsift {

struct BoundEntry {
  const TableEntry* entry;
  const Binding* binding;
};

// Each name in the column list and the row filter, once, and tied to nothing.
std::vector<Binding::ColumnName> column_names(const TableEntry& entry);

// Ties the names that are loose. That of a dropped column passes only to one that is newer than the binding:
// a column that the entry left out must not get in by a rename.
void tie_columns(Binding& binding, const Table& table);

// The same binding for a table whose columns have the same names as those of `from`.
Binding carried_over(Binding binding, const Table& from, const Table& to);

std::int16_t number_of(const Binding& binding, std::string_view name);

// Ascending indexes of the listed columns that the table still has; all if there is no list. Throws
// UsageError for a name that was never found.
std::vector<std::size_t> listed_indexes(const TableEntry& entry, const Binding& binding, const Table& table);

// The row filter, with the names that its columns have now. Throws UsageError if one is missing.
Expression current_condition(const Expression& where, const Binding& binding, const Table& table);

// Whether two entries ask the same of a table, whatever they call it and its columns.
bool mean_the_same(const Table& table, BoundEntry a, BoundEntry b);

}  // namespace walsift
