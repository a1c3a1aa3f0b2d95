// The segment that a follower waits for.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "storage/archive/fault.h"
#include "storage/archive/file_names.h"
#include "storage/io/patience.h"

namespace walsift {

// The segment at which reading last came to an end. Readers note it, so that a follower's archive knows what
// to ask a restore command for, and can tell the user of a file that is overdue. Any thread may use it.
class AwaitedSegment {
 public:
  explicit AwaitedSegment(const Patience& patience) : alarm_(patience) {}

  // From here on, a reader that polls waits for a file that may be on its way, even if later ones are there.
  void wait_from(Lsn lsn);
  bool waits_at(Lsn lsn) const;

  // It is overdue unless the WAL simply ends there.
  void note(const WalError& lack, bool is_overdue);
  std::optional<SegmentName> name() const;
  bool is_overdue() const;
  // Warns of a file that stays overdue for more than a moment: archivers that run in parallel often swap two.
  void tell();

 private:
  Alarm alarm_;
  mutable std::mutex mutex_;
  Lsn from_ = kMaxLsn;
  std::optional<WalError> lack_;
  std::optional<Patience::Clock::time_point> overdue_since_;
  std::string told_of_;
};

}  // namespace walsift
