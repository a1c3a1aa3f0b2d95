#pragma once

#include "command_line.h"

namespace walsift {

// Each is defined in the file of its name.

}  // namespace walsift
