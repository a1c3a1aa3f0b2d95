// Lets a group read an export's tables and manifest, but not its state.
#pragma once

#include <sys/types.h>

#include <string>

namespace walsift {

// For the folder of one database or of several, which is made if need be. It covers what the export has, and
// what any run adds later.
void let_group_read(const std::string& folder, gid_t group);

}  // namespace walsift
