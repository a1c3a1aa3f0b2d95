// Syncs that run ahead of a checkpoint, so that it finds little left to wait for.
#pragma once

#include <variant>

#include "base/thread_pool.h"

namespace walsift {

// The kernel reports a lost write just once, so no checkpoint may count before `finish` has returned.
class EarlySyncs {
 public:
  EarlySyncs(ThreadPool& pool, std::size_t limit) : jobs_(pool, limit) {}

  // Does nothing while `limit` of them run, so a slow disk is asked less often. Throws what one has thrown.
  void offer(std::function<void()> sync) {
    while (jobs_.ready()) jobs_.take();
    if (jobs_.full()) return;
    jobs_.submit([sync = std::move(sync)] {
      sync();
      return std::monostate();
    });
  }

  void finish() {
    while (!jobs_.empty()) jobs_.take();
  }

 private:
  OrderedJobs<std::monostate> jobs_;
};

}  // namespace walsift
