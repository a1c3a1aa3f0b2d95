// A clean stop on SIGTERM and SIGINT.
#pragma once

#include <atomic>

namespace walsift {

// From now on SIGTERM and SIGINT set the flag. A second one ends the process at once.
std::atomic<bool>& stop_on_signal();

}  // namespace walsift
