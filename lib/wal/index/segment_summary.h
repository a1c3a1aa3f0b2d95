// The index's entry for one segment: summaries of those runs that begin in it and that some pass has read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "wal/index/run_summary.h"

namespace walsift {

// Runs may overlap and leave gaps, but none lies within another, so their starts rise with their ends.
class SegmentSummary {
 public:
  // What does not parse counts as an empty summary.
  static SegmentSummary parse(std::string_view stored);
  std::string stored() const;

  // False if the others already cover it.
  bool add(RunSummary run);
  // Takes away the last run.
  void drop_last() { runs_.pop_back(); }

  // The run that has the first record at or after `lsn`.
  const RunSummary* run_from(Lsn lsn) const;
  // The run that has the byte at `lsn`.
  const RunSummary* run_over(Lsn lsn) const;
  const RunSummary* last_run() const { return runs_.empty() ? nullptr : &runs_.back(); }

  // Whether it has every record that is due in the segment from `begin` to `end`.
  bool is_whole(Lsn begin, Lsn end) const;

 private:
  bool covers(Lsn previous, Lsn last) const;

  std::vector<RunSummary> runs_;
};

}  // namespace walsift
