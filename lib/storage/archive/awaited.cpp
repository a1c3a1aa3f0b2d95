#include "storage/archive/awaited.h"

#include <fmt/core.h>

namespace walsift {

void AwaitedSegment::wait_from(Lsn lsn) {
  const std::lock_guard lock(mutex_);
  from_ = lsn;
}

bool AwaitedSegment::waits_at(Lsn lsn) const {
  const std::lock_guard lock(mutex_);
  return lsn >= from_;
}

void AwaitedSegment::note(const WalError& lack, bool is_overdue) {
  const std::lock_guard lock(mutex_);
  if (!is_overdue || !lack_ || lack_->segment != lack.segment) overdue_since_.reset();
  if (is_overdue && !overdue_since_) overdue_since_ = Patience::Clock::now();
  lack_ = lack;
}

std::optional<SegmentName> AwaitedSegment::name() const {
  const std::lock_guard lock(mutex_);
  return lack_ ? SegmentName::parse(lack_->segment) : std::nullopt;
}

bool AwaitedSegment::is_overdue() const { return alarm_.is_raised(); }

void AwaitedSegment::tell() {
  const std::lock_guard lock(mutex_);
  if (!lack_) return;
  if (!overdue_since_ || lack_->segment != told_of_)
    alarm_.clear(fmt::format("no longer waiting for {}", told_of_));
  if (!overdue_since_ || Patience::Clock::now() - *overdue_since_ < std::chrono::seconds(1)) return;
  told_of_ = lack_->segment;
  alarm_.raise(fmt::format("waiting for {}: {}. If it is not on its way, put a good copy in the archive",
                           told_of_, lack_->summary()));
}

}  // namespace walsift
