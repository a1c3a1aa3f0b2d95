// Makes sure that what was written has left walsift.
#pragma once

#include <atomic>

#include "base/file.h"

namespace walsift {

// Syncs a file, or waits until a pipe's reader has taken all of it. Throws if that reader goes away first,
// or takes nothing more for some seconds once `stop` is true.
void await_delivery(File& out, const std::atomic<bool>* stop);

}  // namespace walsift
