// Loads an export into all shards.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <set>

#include "sink/clickhouse/loader.h"

namespace walsift {

// Runs a Loader for each URL, in rounds: all load what the manifest lists, side by side, and the round ends
// when the last is done. Its status is that of the shard that is furthest behind.
class ShardedLoader {
 public:
  // Connects. The folder need not exist before the first `load`.
  explicit ShardedLoader(LoadOptions options);

  // These are as Loader's.
  void prepare();
  bool load(bool last);
  void check_ahead();
  std::chrono::milliseconds pause() const;

 private:
  LoadOptions with_own_callbacks(LoadOptions options);
  void open();
  bool load_round(bool last);
  void side_by_side(const std::function<void(Loader&)>& task);

  const LoadOptions options_;
  Pruner pruner_;
  std::optional<File> lock_;
  std::atomic<bool> failed_ = false;  // one shard has, so the others stop

  std::mutex mutex_;
  std::vector<LoadStatus> statuses_;
  std::set<std::string> warned_;  // in this call of `load`, as all shards have the same to say

  std::deque<Loader> loaders_;
};

}  // namespace walsift
