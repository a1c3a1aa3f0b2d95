// Chooses the small batches that are to become one file.
#pragma once

#include <set>
#include <span>

#include "sink/export/entry.h"

namespace walsift {

// Batches of one table that follow each other, with no step between them that could tell them apart. The
// last one takes in the others.
struct Merge {
  std::vector<const Entry*> members;
  Layout layout;
};

struct MergeLimits {
  std::uint64_t loaded = 0;        // no merge spans this entry, as a loader would send rows again
  bool is_loading = false;         // and none comes after it
  std::set<std::uint64_t> spared;  // batches that stay as they are
};

// A larger file is final.
bool is_small_batch(const BatchFile& file);

// A table keeps fewer than 32 small files in a row, and each row is copied about log(rows) times.
std::vector<Merge> plan_merges(std::span<const Entry> entries, const MergeLimits& limits);

}  // namespace walsift
