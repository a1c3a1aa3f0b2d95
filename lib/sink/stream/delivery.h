// Makes sure that what was written has left walsift.
#pragma once

#include <atomic>

#include "base/file.h"

namespace walsift {

// Syncs a file, or waits until a pipe's reader has taken all of it. Throws if that reader goes away first,
// or takes nothing more for some seconds once `stop` is true.
void await_delivery(File& out, const std::atomic<bool>* stop);

// If `out` appends to a file that a crash has left in the midst of a line, ends that line. It would spoil the
// next one.
void end_cut_line(File& out);

}  // namespace walsift
