// Removes the rows of source partitions from a table that has a PARTITION BY.
#pragma once

#include "sink/clickhouse/replacement.h"

namespace walsift {

// A partition in ClickHouse that has only such rows is dropped, one that has others too is mutated, and the
// rest is left alone. They are `observed` statements.
std::vector<Statement> plan_partition_removal(const StepContext& context, std::span<const Oid> relations);

}  // namespace walsift
