// Checks that the types and columns which a script finds read its text as their originals did. One that has
// changed since might round the values, or put them into other fields, with no error.
#pragma once

#include "catalog/definition/draft.h"

namespace walsift {

// A block for where a type of that name exists, or nothing.
std::string check_type_sql(Draft& draft, Oid type);

// For a script that only fills tables: checks their columns, and the types that those are made of.
void check_existing_tables(Draft& draft);

}  // namespace walsift
