// Loading while an export runs.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "sink/clickhouse/sharded_loader.h"

namespace walsift {

// A ShardedLoader on a thread of its own, so that an export never waits for ClickHouse.
class BackgroundLoader {
 public:
  struct Status {
    LoadStatus load;
    std::uint64_t retries = 0;
    bool has_position = false;  // the ledger has been read
    bool stopped = false;       // before it was done
    std::string trouble;        // the cause of the last retry, if no progress has been made since
  };

  // Comes before all else on the loader's thread, and only once it is woken. It is given the callbacks.
  using Prelude = std::function<void(const LoadOptions&)>;

  // Connects before it returns. It sets the callbacks in `options`, but for `connection.stop`.
  explicit BackgroundLoader(LoadOptions options, Prelude prelude = {});
  ~BackgroundLoader();

  // The manifest is about to list more rows.
  void alert();
  // The manifest may list more.
  void wake();
  // Loads what is listed, and ends. If not `patient`, it also ends at the first sign of trouble.
  void end(bool patient);
  // True once it has ended, whether well or not.
  bool wait(std::chrono::milliseconds at_most);

  // Throws what has stopped the loading, if anything has.
  void check() const;
  Status status() const;
  std::vector<std::string> take_warnings();

 private:
  LoadOptions with_callbacks(LoadOptions options);
  void run();
  bool await_work();
  void load_until_the_end();
  void rest(std::unique_lock<std::mutex>& lock);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool alerted_ = false, woken_ = false, ending_ = false, patient_ = true, ended_ = false;
  std::atomic<bool> abandoned_ = false;
  Status status_;
  std::vector<std::string> warnings_;
  std::exception_ptr error_;

  const LoadOptions options_;
  const Prelude prelude_;
  ShardedLoader loader_;
  std::thread thread_;
};

}  // namespace walsift
