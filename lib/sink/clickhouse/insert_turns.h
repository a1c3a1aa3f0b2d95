// Has the loaders of several databases take turns at a server.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <vector>

namespace walsift {

// A small insert costs ClickHouse as much as a large one. If each database sent its own as fast as it could,
// they would take all of the server's processors for inserts of a row each. So only a few run at once, in the
// order in which they came. A turn lapses, so that a slow or stuck insert holds up nobody for long.
class InsertTurns {
 public:
  using Clock = std::chrono::steady_clock;

  explicit InsertTurns(std::size_t at_once = 4, Clock::duration length = std::chrono::milliseconds(100))
      : at_once_(at_once), length_(length) {}

  // Calls `insert` in its turn, or out of turn once `stop` says so.
  void run(std::size_t shard, const std::function<bool()>& stop, const std::function<void()>& insert);

 private:
  struct Server {
    std::vector<Clock::time_point> ends;  // of the latest turn in each place
    std::list<std::condition_variable> waiting;

    void call_next();
  };

  const std::size_t at_once_;
  const Clock::duration length_;
  std::mutex mutex_;
  std::map<std::size_t, Server> servers_;
};

}  // namespace walsift
