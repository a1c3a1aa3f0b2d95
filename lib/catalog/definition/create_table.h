// CREATE TABLE, and what else belongs to a table or its columns, but for indexes and constraints.
#pragma once

#include "catalog/definition/draft.h"

namespace walsift {

// For Draft::require.
void create_table(Draft& draft, DraftTable& table);
// Once all tables are made: the defaults that had to wait, settings, comments and row security.
void complete_table(Draft& draft, const DraftTable& table);

}  // namespace walsift
