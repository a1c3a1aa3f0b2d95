#include "inspect/top/top_chart.h"

#include <algorithm>
#include <array>
#include <utility>

#include "pg/time.h"

namespace walsift {
namespace {

constexpr std::int64_t kMaxPeriods = 30;
// In seconds. Each divides the next, so that periods merge without being split.
constexpr auto kLengths = std::to_array<std::int64_t>({1, 5, 15, 60, 300, 900, 3600, 10'800, 43'200, 86'400});
// Keeps the arithmetic on a nonsensical time from overflowing.
constexpr Timestamp kFurthestTime = kMicrosPerDay * 365 * 10'000;

}  // namespace

Timestamp TopChart::round_down(Timestamp time) const {
  const std::int64_t length = seconds_ * kMicrosPerSecond;
  return time - (time % length + length) % length;
}

void TopChart::reach(Timestamp time) {
  time = std::clamp(time, -kFurthestTime, kFurthestTime);
  if (periods_.empty()) periods_.push_back({round_down(time), {}});
  while (time - periods_.front().start >= kMaxPeriods * seconds_ * kMicrosPerSecond) lengthen_periods();
  const std::int64_t length = seconds_ * kMicrosPerSecond;
  while (periods_.back().start + length <= time) periods_.push_back({periods_.back().start + length, {}});
  finish();
}

void TopChart::finish() {
  if (!periods_.empty()) periods_.back().volume += std::exchange(pending_, {});
}

void TopChart::lengthen_periods() {
  const auto* const longer = std::ranges::upper_bound(kLengths, seconds_);
  seconds_ = longer != kLengths.end() ? *longer : 2 * seconds_;
  for (const Period& period : std::exchange(periods_, {})) {
    const Timestamp start = round_down(period.start);
    if (periods_.empty() || periods_.back().start != start) periods_.push_back({start, {}});
    periods_.back().volume += period.volume;
  }
}

}  // namespace walsift
