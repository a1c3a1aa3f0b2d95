// Hands out the control records of a run that the reader passes over.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "wal/index/run_summary.h"
#include "wal/slice.h"

namespace walsift {

class ControlReplay {
 public:
  ControlReplay(const RunSummary& run, const ReadOptions& options, Lsn start, std::string file,
                KnownWriters& writers);

  // Its places and files.
  const RunSummary& run() const { return run_; }
  bool is_done() const { return is_done_; }

  // The records up to one that can give a file another owner, or else to the run's end. It moves `at` there.
  // Null if there are none.
  std::shared_ptr<const RecordChunk> next(std::uint32_t segment_size, RecordBoundary& at);

 private:
  RunSummary run_;
  std::string file_;
  std::shared_ptr<const ControlRecords> records_;
  std::span<const RawRecord> rest_;
  bool is_done_ = false;
};

}  // namespace walsift
