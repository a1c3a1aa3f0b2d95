#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "wal/reader.h"
#include "wal/slice.h"

namespace walsift {

// Loads and scans the slices ahead of the reader. It starts small, so that a short read costs little.
class SliceQueue {
 public:
  // Borrows all three.
  SliceQueue(const LineageView& source, const ReadOptions& options, ThreadPool& pool);

  // The slice that holds `lsn`. The reference lasts until the next call.
  const std::shared_ptr<Slice>& at(Lsn lsn);
  // Makes the next call read the files anew.
  void forget();

 private:
  struct Spares;

  void submit_next();
  void open_segment();
  bool has_room() const;

  const LineageView& source_;
  const ReadOptions& options_;
  std::size_t max_window_;
  std::shared_ptr<Spares> spares_;

  Lsn planned_;  // the end of the last slice submitted
  std::size_t slice_size_ = 0, window_ = 0;
  std::optional<Lsn> opened_;            // the segment that the next three are about
  std::shared_ptr<const WalFile> file_;  // null if it must be loaded whole
  Lsn limit_;
  bool missing_ = false;

  std::shared_ptr<Slice> current_, previous_;
  std::deque<Lsn> queued_;  // where the slice of each job begins
  OrderedJobs<std::shared_ptr<Slice>> jobs_;
};

}  // namespace walsift
