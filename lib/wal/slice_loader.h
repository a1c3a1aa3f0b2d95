// Reads slices from files.
#pragma once

#include "wal/slice.h"

namespace walsift {

// Both fill a slice whose `begin` and `end` are set. What goes wrong becomes the slice's `failure`.

// Reads part of a file that is not compressed. The bytes are copied rather than mapped, so a file that
// shrinks or is recycled meanwhile can neither raise a signal nor change a record after its checksum was
// verified.
void load_pages(const LineageView& source, const WalFile& open_file, Lsn limit, Slice& slice);

// Finds and reads a whole segment. Of several copies it takes the best, and compares the others with it.
void load_segment(const LineageView& source, Slice& slice);

}  // namespace walsift
