#include "sink/clickhouse/insert_turns.h"

#include <algorithm>

namespace walsift {

void InsertTurns::Server::call_next() {
  if (!waiting.empty()) waiting.front().notify_one();
}

// A place whose insert has failed is left to lapse.
void InsertTurns::run(std::size_t shard, const std::function<bool()>& stop,
                      const std::function<void()>& insert) {
  constexpr auto kStopLookInterval = std::chrono::milliseconds(500);
  std::unique_lock lock(mutex_);
  Server& server = servers_[shard];
  server.ends.resize(at_once_);
  const auto own = server.waiting.emplace(server.waiting.end());
  const auto first_free = [&server] { return std::ranges::min_element(server.ends); };
  while (!(stop && stop())) {
    const Clock::time_point now = Clock::now(), look = now + kStopLookInterval;
    const Clock::time_point turn = own == server.waiting.begin() ? *first_free() : look;
    if (turn <= now) break;
    own->wait_until(lock, std::min(turn, look));
  }
  server.waiting.erase(own);
  const auto place = first_free();
  const Clock::time_point end = *place = Clock::now() + length_;
  server.call_next();
  lock.unlock();

  insert();

  lock.lock();
  if (*place == end) *place = {};
  server.call_next();
}

}  // namespace walsift
