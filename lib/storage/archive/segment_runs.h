// Sets of segment numbers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>

namespace walsift {

// Segment numbers, kept as runs that neither overlap nor touch.
class SegmentRuns {
 public:
  void add(std::uint64_t first, std::uint64_t last) {
    auto next = runs_.upper_bound(last + 1);
    while (next != runs_.begin() && std::prev(next)->second + 1 >= first) {
      first = std::min(first, std::prev(next)->first);
      last = std::max(last, std::prev(next)->second);
      runs_.erase(std::prev(next));
    }
    runs_[first] = last;
  }

  bool contains(std::uint64_t segment) const {
    const auto next = runs_.upper_bound(segment);
    return next != runs_.begin() && std::prev(next)->second >= segment;
  }

  // From the first of each run to its last.
  const std::map<std::uint64_t, std::uint64_t>& runs() const { return runs_; }

 private:
  std::map<std::uint64_t, std::uint64_t> runs_;
};

}  // namespace walsift
