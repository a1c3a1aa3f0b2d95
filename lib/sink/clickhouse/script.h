// The SQL of a dry run.
#pragma once

#include "sink/clickhouse/target.h"
#include "sink/export/export.h"
#include "sink/export/folder.h"

namespace walsift {

// What loading the export would do, as SQL for ClickHouse's own client.
std::string load_script(const Target& target, const Folder& folder, const Manifest& manifest);

// The tables that a new export would begin with: their statements, and in comments the type of each column
// and whatever needs attention.
std::string preview_script(const Target& target, const DecodeStart& start, const ExportOptions& options);

}  // namespace walsift
