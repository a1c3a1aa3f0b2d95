// The Distributed tables that stand over the shards.
#pragma once

#include <string>
#include <vector>

#include "sink/clickhouse/replacement.h"

// Each shard has one for each of its tables, under the same name, in the database `<database>_all`.
namespace walsift {

// Makes or replaces it, or drops it if the shard has no table of that name. Nothing unless the target is
// spread over a cluster.
std::vector<Statement> plan_distributed(const StepContext& context, const std::string& name);
// The same for all names that the context's step has touched.
std::vector<Statement> plan_distributed(const StepContext& context);

// Where they are, as a target of its own.
Target distributed_target(const Target& target);

}  // namespace walsift
