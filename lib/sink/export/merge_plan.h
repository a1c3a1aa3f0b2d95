// Chooses the recent batches that are to become one file, and those that go to their table's folder.
#pragma once

#include <set>
#include <span>

#include "sink/export/entry.h"

namespace walsift {

// Recent batches of one table that follow each other, with no step between them that could tell them apart.
// The last one takes in the others, if there are any.
struct Merge {
  std::vector<const Entry*> members;
  Layout layout;
  bool is_final = false;  // the result goes to the table's folder
};

struct MergeLimits {
  // What becomes of the batches after `loaded`. Merging those that a loader is sending makes it send again.
  enum class Unloaded : std::uint8_t { kMerged, kWait, kStayApart };

  std::uint64_t due = 0;     // batches up to this entry have waited long enough
  std::uint64_t loaded = 0;  // no merge spans this entry
  Unloaded unloaded = Unloaded::kMerged;
  std::set<std::uint64_t> spared;  // batches that are merged with no other
};

bool may_be_merged(const Entry& batch);

// A table's merges come in the order of its entries, and the final ones first. It keeps about 32 recent
// batches at most, and each row is copied about log(rows) times.
std::vector<Merge> plan_merges(std::span<const Entry> entries, const MergeLimits& limits);

}  // namespace walsift
