// Parses the clauses of a table entry.
#pragma once

#include "rows/filter/table_entry.h"

namespace walsift {

// Reads the column list and the WHERE that follow a table's name, with PostgreSQL's own grammar.
void parse_clauses(std::string_view text, TableEntry& entry);

// Throws a UsageError that says "a row filter cannot use WHAT".
[[noreturn]] void refuse(std::string_view what, std::string remedy = {});

}  // namespace walsift
