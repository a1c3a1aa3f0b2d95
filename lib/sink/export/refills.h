// Finds the entries that replace all rows of a table.
#pragma once

#include <set>
#include <span>

#include "sink/export/entry.h"

namespace walsift {

// Sets `refill` in the entries of one checkpoint. `first_commits` has, for each batch among them, the commit
// of its first row.
void mark_refills(std::span<Entry> entries, std::span<const Lsn> first_commits);

// Corrects that for a checkpoint within an initial load. The refills of the tables in `begun` were left open
// by the one before, and those in `unfinished` stay open.
void mark_open_refills(std::span<Entry> entries, const std::set<Oid>& begun, const std::set<Oid>& unfinished);

}  // namespace walsift
