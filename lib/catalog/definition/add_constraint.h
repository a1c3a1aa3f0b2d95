// Checks and foreign keys, which come after the rows.
#pragma once

#include "catalog/definition/draft.h"

namespace walsift {

// Call it for a table's children first: a parent's check then merges with one that they have of their own.
void add_checks(Draft& draft, const DraftTable& table);
// Call it once all indexes are made.
void add_foreign_keys(Draft& draft, const DraftTable& table);

// Of a row of pg_constraint.
std::string deferral_sql(const SystemRow& constraint);
bool has_period(const SystemRow& constraint);

}  // namespace walsift
