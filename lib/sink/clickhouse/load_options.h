// What a load is told, and what it tells.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "sink/clickhouse/additions.h"
#include "sink/clickhouse/client.h"
#include "sink/clickhouse/target.h"

namespace walsift {

struct LoadStatus {
  std::uint64_t rows = 0, batches = 0, bytes = 0, steps = 0;  // of this run
  std::uint64_t waiting = 0, waiting_bytes = 0;               // entries that are listed but not loaded
  std::chrono::steady_clock::time_point waiting_since;        // if there are any
  std::uint64_t entry = 0;                                    // the last one that is loaded
  Lsn lsn;                                                    // of that entry
};

struct LoadOptions {
  std::string folder;
  std::vector<std::string> urls;  // one for each shard
  ConnectionOptions connection;   // its URL is set by `for_shard`
  Target target;
  bool prune = false;             // delete the batches that are loaded
  bool runs_with_export = false;  // which answers a request for a reload at once
  std::function<void(const LoadStatus&)> on_progress;
  Warn on_warning;

  // Call it on the options as they were given, which no server has been asked about.
  LoadOptions for_shard(std::size_t index) const {
    LoadOptions options = *this;
    options.connection.url = urls[index];
    options.connection.habits = std::make_shared<ServerHabits>();
    options.target.shard = {index, urls.size()};
    return options;
  }
};

}  // namespace walsift
