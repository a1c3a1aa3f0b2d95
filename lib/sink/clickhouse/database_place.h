// Keeps the ClickHouse databases of an export of several under the names that their folders have.
//
// Where one is now is told by its tables' comments, so a rename that a crash has cut short is simply found
// undone. Whoever wants a name moves the database that has it out of the way.
#pragma once

#include "sink/clickhouse/load_options.h"

namespace walsift {

// Comes before the loading of `options.target.database`, which is one of those in `folder`. It waits for
// ClickHouse as a request does.
void take_database_name(const LoadOptions& options, const std::string& folder);

}  // namespace walsift
