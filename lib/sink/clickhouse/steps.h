// Plans the statements of an export's schema steps.
#pragma once

#include <vector>

#include "sink/clickhouse/replacement.h"

namespace walsift {

// The statements of one entry.
struct StepPlan {
  // These come first. They follow from what ClickHouse holds, so after a crash they are planned anew.
  std::vector<Statement> observed;
  // These follow from the entry alone, and the ledger counts them.
  std::vector<Statement> counted;
};

// Nothing for a batch.
StepPlan plan_step(const StepContext& context);

// The step in a design that ClickHouse cannot refuse, if a later entry gives the table another one anyway.
// Else a design that the user has mended would keep all entries after it waiting for ever.
std::optional<Entry> in_barest_design(const Entry& step, const Manifest& manifest);

// Whether the table's draft, if it has one, is whole after this entry.
bool completes_draft(const Entry& entry);
// Puts the draft in the table's place. They are `observed` statements.
std::vector<Statement> plan_swap(const StepContext& context);

}  // namespace walsift
