// What columns need and other tables may share: types, collations and extensions. Each is made only where it
// does not exist, so that one script serves both an empty database and the one that has lost a table.
#pragma once

#include "catalog/definition/draft.h"

namespace walsift {

// For Draft::require. False if the script cannot make it.
bool create_type(Draft& draft, Oid oid);
bool create_collation(Draft& draft, Oid oid);
bool create_extension(Draft& draft, Oid oid);

// A row of pg_attribute as "TYPE [COLLATE NAME]".
std::string column_type_sql(Draft& draft, const SystemRow& column, Uses& uses);
std::string operator_class_sql(Draft& draft, Oid oid, Uses& uses);

}  // namespace walsift
