// Tables that keep the past: every change, or the rows that were deleted.
#pragma once

#include "sink/clickhouse/designed.h"
#include "sink/clickhouse/replacement.h"

// Nothing that the source does takes the past away. Rows that it removes wholesale become deleted rows, and
// a table that is filled again gets the old one's past. If it cannot hold that, the old table is kept.
namespace walsift {

// What to select from, for the rows that the source has now among those where `condition` holds.
std::string current_rows(const Target& target, const std::string& name, const TableDefinition& table,
                         std::string_view condition = "1");

// For a TRUNCATE, or a partition that goes.
void delete_current_rows(const StepContext& context, const TableDefinition& table,
                         std::span<const Oid> relations, Replacement& plan);

// Whether `next` has the same kind of rows under the same key, in types that hold all values of `old`, and
// on the same shards.
bool can_take_past(const Target& target, const TableDefinition& old, const TableDefinition& next);
// Gives the draft the past of `live`, if it can take it. The rows that it lacks become deleted ones. What
// is later than the draft, or contradicts it, is left behind.
void pass_past_on(const StepContext& context, const TableDefinition& live, const TableDefinition& draft,
                  Replacement& plan);

// Drops the table `name`, which was `old` and has been replaced, or keeps it for its past.
void retire_replaced(const StepContext& context, const std::string& name, const TableDefinition& old,
                     bool past_is_passed_on, Replacement& plan);

// `exact`, with the NULLs of columns that are to have none. Rows of the past may still hold some.
std::string exact_with_nulls(std::string exact, const std::vector<std::string>& columns);

}  // namespace walsift
