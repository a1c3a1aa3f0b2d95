// How long a follower's small batches wait for more, before their table's folder gets them as one file.
#pragma once

#include <algorithm>
#include <chrono>

namespace walsift {

struct FileAge {
  std::chrono::duration<double> longest{0};  // 0: no batch waits
  bool starts_small = false;                 // so that a new run shows at once that it works
};

// Batches wait until they fill a file, so the number of files follows the data and not the time.
constexpr FileAge kUntilFull{std::chrono::duration<double>::max()};

// The time counts from the last files, so a change after a quiet spell does not wait.
class FileGrowth {
 public:
  using Time = std::chrono::steady_clock::time_point;

  FileGrowth(FileAge age, Time began) : age_(age), began_(began), published_(began) {}

  void note_published(Time now) { published_ = now; }
  bool is_over(Time now) const {
    return now - published_ >= age_.longest ||
           (age_.starts_small && now - published_ >= (published_ - began_) / 10);
  }

 private:
  FileAge age_;
  Time began_, published_;
};

}  // namespace walsift
