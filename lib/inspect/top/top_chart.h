// The chart of WAL over time.
#pragma once

#include <optional>
#include <vector>

#include "inspect/common/volume.h"

namespace walsift {

// WAL over time, in periods of a round length that grows with the span. Only some records carry a time, so
// each record counts at the next time that the WAL shows.
class TopChart {
 public:
  struct Period {
    Timestamp start;
    Volume volume;
  };

  void add(const Volume& volume) { pending_ += volume; }
  // A time that is earlier than one before it counts as that one.
  void reach(Timestamp time);
  // Counts what follows the last time at that time.
  void finish();

  // Consecutive, including the empty ones; none if the WAL showed no time.
  const std::vector<Period>& periods() const { return periods_; }
  std::int64_t period_seconds() const { return seconds_; }

 private:
  Timestamp round_down(Timestamp time) const;
  void lengthen_periods();

  std::int64_t seconds_ = 1;
  std::vector<Period> periods_;
  Volume pending_;
};

}  // namespace walsift
