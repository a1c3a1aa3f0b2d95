// Whether a replay has an initial load, if its user has not said.
#pragma once

#include "export_options.h"

namespace walsift {

bool has_begun(const std::string& folder);

// A new folder gets whole tables if there is a backup and the range has no start. One that has begun goes on
// as it was.
bool copies_whole_tables(const ExportArguments& arguments);

}  // namespace walsift
