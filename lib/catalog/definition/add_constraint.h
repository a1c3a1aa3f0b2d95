// Checks and foreign keys, which come after the rows.
#pragma once

#include "catalog/definition/draft.h"

namespace walsift {

// Call it for a table's children first: a parent's check then merges with one that they have of their own.
void add_checks(Draft& draft, const DraftTable& table);
// Call it once all indexes are made.
void add_foreign_keys(Draft& draft, const DraftTable& table);

// Whether a row that passed a check may fail it now, as with `expires > now()`.
bool may_go_stale(Draft& draft, const SystemRow& check);
// Ends the statement that adds such a check. Where rows fail it, it is added NOT VALID, with a warning.
std::string lenient_check_sql(std::string_view what, std::string_view statement);

// Of a row of pg_constraint.
std::string deferral_sql(const SystemRow& constraint);
bool has_period(const SystemRow& constraint);

}  // namespace walsift
