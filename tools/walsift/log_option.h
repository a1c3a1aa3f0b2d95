// The option --log.
#pragma once

#include "command_line.h"

namespace walsift {

// It takes effect as it is parsed.
void add_log_option(Command& command);
// For a run that follows: lines get their times, unless --log has said otherwise.
void prefer_timed_log();

}  // namespace walsift
