// Reading ahead.
#pragma once

#include <memory>

#include "base/object_pool.h"
#include "base/thread_pool.h"
#include "wal/index/index_cursor.h"
#include "wal/reader.h"
#include "wal/slice.h"

namespace walsift {

// Loads and scans the slices ahead of the reader. It starts small, so that a short read costs little.
class SliceQueue {
 public:
  // Borrows them all. With an index, slices get summaries, and it is not read ahead what will be passed over.
  SliceQueue(const LineageView& source, const ReadOptions& options, ThreadPool& pool,
             IndexCursor* index = nullptr);

  // The slice that holds `lsn`. The reference lasts until the next call.
  const std::shared_ptr<Slice>& at(Lsn lsn);
  // Makes the next call read the files anew.
  void forget();
  // Whether the next slices are worth ReadOptions::prepare.
  void expect_demand(bool expects) { prepares_ = expects && options_.prepare; }

 private:
  struct Queued {
    Lsn begin, end;
  };

  void read_ahead(Lsn lsn);
  void announce(Lsn lsn);
  Lsn next_needed(Lsn from, Lsn horizon);
  void submit_next();
  void open_segment();
  bool has_room() const;

  const LineageView& source_;
  const ReadOptions& options_;
  IndexCursor* index_;
  std::size_t max_window_;
  ObjectPool<Slice> spares_;

  Lsn planned_;  // the end of the last slice submitted
  std::size_t slice_size_ = 0, window_ = 0;
  std::optional<Lsn> opened_;            // the segment that the next five are about
  std::shared_ptr<const WalFile> file_;  // null if it must be loaded whole
  Lsn limit_;
  bool missing_ = false, remote_ = false, summarises_ = false;
  bool prepares_ = false;
  std::size_t streak_ = 0;     // slices taken since the reader last jumped
  std::deque<Lsn> announced_;  // remote segments that are on their way

  std::shared_ptr<Slice> current_, previous_;
  std::deque<Queued> queued_;  // the slice of each job
  OrderedJobs<std::shared_ptr<Slice>> jobs_;
};

}  // namespace walsift
