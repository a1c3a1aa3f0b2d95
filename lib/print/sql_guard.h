#pragma once

#include <string>
#include <vector>

#include "rows/decode.h"

namespace walsift {

// A script has the names of its changes' moment, which may mean something else by the time it is run. The
// guard is a temporary procedure that fails the script in that case.

std::string guard_definition(const SourceIdentity& source);
// Checks a table, and those of its columns that are `named`.
std::string guard_call(const Table& table, const std::vector<bool>& named);
std::string_view guard_removal();

}  // namespace walsift
