// Deletes the batches that ClickHouse has.
#pragma once

#include <mutex>
#include <vector>

#include "sink/export/folder.h"
#include "sink/export/manifest.h"

namespace walsift {

// A batch goes once every shard's ledger has counted it. The shards' loaders may call it at the same time.
class Pruner {
 public:
  Pruner(Folder folder, std::size_t shards) : folder_(std::move(folder)), saved_(shards) {}

  void note_saved(std::size_t shard, std::uint64_t entry, const Manifest& manifest);

 private:
  const Folder folder_;
  std::mutex mutex_;
  std::vector<std::uint64_t> saved_;
  std::uint64_t pruned_ = 0;  // the last entry that is deleted
};

}  // namespace walsift
