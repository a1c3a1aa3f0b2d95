// Tells the folder which batches ClickHouse has, so that they are deleted or may be merged.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "sink/export/folder.h"
#include "sink/export/manifest.h"

namespace walsift {

// A batch is loaded once every shard's ledger has counted it. The shards' loaders may call it at the same
// time.
class Pruner {
 public:
  Pruner(Folder folder, std::size_t shards, bool deletes)
      : folder_(std::move(folder)), deletes_(deletes), saved_(shards) {}

  void note_saved(std::size_t shard, std::uint64_t entry, const Manifest& manifest);

 private:
  const Folder folder_;
  const bool deletes_;
  std::mutex mutex_;
  std::vector<std::optional<std::uint64_t>> saved_;  // of each shard whose ledger has been read
  std::uint64_t pruned_ = 0;                         // the last entry that is deleted
};

}  // namespace walsift
