#include "storage/io/patience.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace walsift {

void Patience::pause(Clock::duration length) const {
  constexpr Clock::duration kGlance = std::chrono::milliseconds(50);
  for (const auto end = Clock::now() + length; !stop_requested();) {
    const Clock::duration left = end - Clock::now();
    if (left <= Clock::duration::zero()) return;
    std::this_thread::sleep_for(std::min(left, kGlance));
  }
  throw WaitStopped(follow);
}

Backoff::Clock::duration Backoff::next() { return std::exchange(next_, std::min(2 * next_, longest_)); }

void Alarm::raise(const std::string& text) {
  const std::lock_guard lock(mutex_);
  const auto now = Patience::Clock::now();
  if (told_ && now - *told_ < std::chrono::minutes(1)) return;
  told_ = now;
  if (warn_) warn_(text);
}

void Alarm::clear(const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(told_, std::nullopt) && warn_) warn_(text);
}

bool Alarm::is_raised() const {
  const std::lock_guard lock(mutex_);
  return told_.has_value();
}

}  // namespace walsift
