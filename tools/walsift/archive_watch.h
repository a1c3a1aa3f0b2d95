// Notices an archive that has stopped growing. A follower then has nothing to do, so its lag says nothing.
#pragma once

#include "metrics.h"

namespace walsift {

class ArchiveWatch {
 public:
  // It warns after so many seconds; never for 0.
  explicit ArchiveWatch(double max_silence) : max_silence_(max_silence) {}

  // Call it often. Reading has got to `read`, and `is_waiting` for more.
  void note(Lsn read, bool is_waiting);
  Metric metric() const;

 private:
  const double max_silence_;
  Lsn furthest_;
  double grown_at_ = unix_now();
  bool has_warned_ = false;
};

}  // namespace walsift
