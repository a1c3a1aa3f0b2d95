// The Distributed tables that stand over the shards.
#pragma once

#include <string>
#include <vector>

#include "sink/clickhouse/client.h"
#include "sink/clickhouse/replacement.h"

// Each shard has one for each of its tables, under the same name, in the database `<database>_all`.
namespace walsift {

// Makes or replaces it, or drops it if the shard has no such `table`.
std::vector<Statement> plan_distributed(const Target& target, const std::string& name,
                                        const std::optional<TableDefinition>& table);
// The same for all names that the context's step has touched. Nothing unless the target is spread over a
// cluster.
std::vector<Statement> plan_distributed(const StepContext& context);

// Why it does not show the shard's `table`; empty if it does, or if the target needs none.
std::string distributed_defect(Client& client, const Target& target, const std::string& name,
                               const TableDefinition& table);

// Where they are, as a target of its own.
Target distributed_target(const Target& target);

}  // namespace walsift
