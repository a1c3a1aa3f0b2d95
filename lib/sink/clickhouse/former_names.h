// Lets views go on when the source renames a column that they read.
#pragma once

#include "sink/clickhouse/replacement.h"

// walsift does not rewrite a view's query. The old name stays as an ALIAS of the column instead, until the
// source drops the column or uses the name again.
namespace walsift {

// The aliases that `next` needs in order to take the place of `live`, which is the entry's table.
std::vector<TableDefinition::Column> former_names(const StepContext& context, const TableDefinition& live,
                                                  const TableDefinition& next);

}  // namespace walsift
