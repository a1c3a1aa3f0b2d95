#pragma once

#include "command_line.h"

namespace walsift {

// Each is defined in the file of its name.
void add_snapshot_command(CommandLine& command_line);

}  // namespace walsift
