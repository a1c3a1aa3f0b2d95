#pragma once

#include <span>

#include "sink/export/entry.h"

namespace walsift {

// Sets `refill` in the entries of one checkpoint. `first_commits` has, for each batch among them, the commit
// of its first row.
void mark_refills(std::span<Entry> entries, std::span<const Lsn> first_commits);

}  // namespace walsift
