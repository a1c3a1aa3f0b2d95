// A name that passes from one table to another.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sink/clickhouse/replacement.h"

// One transaction may pass a name from one table to another, as migrations do that build a table anew. A
// RENAME in ClickHouse would take the user's additions and materialized views away with the old table. So a
// table that has any stays under its name, and with its rows, until the one that takes the name replaces it
// in one move.
// The views of a dropped table stay with its name in any case, for a table that is made later. A table that
// leaves with additions has the name in its stamp, until a later one has inherited them.
namespace walsift {

// Whether the table is kept for this entry to replace.
bool is_handed_over(const StepContext& context, const TableDefinition& table);

// Whether it was kept for any entry, so that its rows are under another name too.
bool was_handed_over(const TableDefinition& table);

// Whether this entry has made the table, with the additions of one that had its name.
bool is_heir(const StepContext& context, const TableDefinition& table);
// For an entry that makes `wanted`. False if there is nothing to inherit.
bool plan_heir(const StepContext& context, const TableDefinition& wanted, bool is_made, Replacement& make);

// For an entry that renames its table to `to`. Nothing if RENAME will do.
std::optional<std::vector<Statement>> plan_handover(const StepContext& context, const std::string& to);

}  // namespace walsift
