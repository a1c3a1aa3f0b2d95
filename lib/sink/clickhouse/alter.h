// A change of a table's columns or key, as ClickHouse's statements.
#pragma once

#include "sink/clickhouse/steps.h"

namespace walsift {

// Alters the table in place where ClickHouse can, a repeat is harmless and none of the user's additions is
// touched. Otherwise the current rows are copied to a new table, which then takes the old one's place.
StepPlan plan_alter(const StepContext& context, const AlterStep& step);

}  // namespace walsift
