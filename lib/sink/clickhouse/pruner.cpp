#include "sink/clickhouse/pruner.h"

#include <algorithm>

namespace walsift {

// The files go first, as the export's writer forgets the names of what is marked as pruned.
void Pruner::note_saved(std::size_t shard, std::uint64_t entry, const Manifest& manifest) {
  const std::lock_guard lock(mutex_);
  saved_[shard] = entry;
  const std::optional<std::uint64_t> least = std::ranges::min(saved_);
  if (!least) return;
  const std::uint64_t everywhere = *least;
  folder_.set_loaded(everywhere);
  if (!deletes_) return;
  bool any = false;
  for (const Entry& next : manifest.after(pruned_)) {
    if (next.number > everywhere) break;
    pruned_ = next.number;
    if (next.batch() == nullptr) continue;
    remove_file(folder_.batch(next));
    any = true;
  }
  if (any) folder_.set_pruned(pruned_);
}

}  // namespace walsift
