// How long a follower lets its files grow before it publishes them.
#pragma once

#include <algorithm>
#include <chrono>

namespace walsift {

// The time counts from the last files, so a change after a quiet spell does not wait. It starts small, so
// that a new run shows at once that it works.
class FileGrowth {
 public:
  using Time = std::chrono::steady_clock::time_point;

  explicit FileGrowth(Time began) : began_(began), published_(began) {}

  void note_published(Time now) { published_ = now; }
  bool is_over(Time now, bool has_large_file) const {
    return has_large_file || now - published_ >= std::min(kLongest, (published_ - began_) / 10);
  }

 private:
  static constexpr Time::duration kLongest = std::chrono::minutes(4);

  Time began_, published_;
};

}  // namespace walsift
