#include "rows/follow.h"

#include <thread>

namespace walsift {
namespace {

constexpr auto kWalPollInterval = std::chrono::milliseconds(20);
constexpr auto kOverduePollInterval = std::chrono::milliseconds(500);
constexpr auto kCopyingTime = std::chrono::seconds(2);

Patience patience_of(const Archive& archive, const DecodeOptions& options) {
  return {.follow = true, .stop = options.stop, .warn = archive.patience().warn};
}

}  // namespace

void pause_for_wal(const Archive& archive) {
  std::this_thread::sleep_for(archive.awaited().is_overdue() ? kOverduePollInterval : kWalPollInterval);
}

Lineage await_lineage(Archive& archive, const DecodeOptions& options, const Lineage& current, Lsn next) {
  const Patience patience = patience_of(archive, options);
  Alarm trouble(patience);
  Backoff pauses(kWalPollInterval, kOverduePollInterval);
  const auto began = Patience::Clock::now();
  for (auto unreadable_at = began;; archive.refresh()) {
    try {
      Lineage latest = archive.lineage(options.range.timeline);
      // A history that is cut off within an LSN seems to fork early.
      if (latest.fork_from(current) >= next || Patience::Clock::now() - unreadable_at > kCopyingTime) {
        trouble.clear("the timelines can be read again");
        return latest;
      }
    } catch (const WaitStopped&) {
      throw;
    } catch (const Error& error) {
      unreadable_at = Patience::Clock::now();
      if (unreadable_at - began > kCopyingTime / 2) trouble.raise("waiting, as " + error.summary());
    }
    patience.pause(pauses.next());
  }
}

SnapshotWait::SnapshotWait(Archive& archive, const DecodeOptions& options)
    : archive_(archive), patience_(patience_of(archive, options)) {}

void SnapshotWait::pause(const std::string& cause) {
  alarm_.raise("waiting, as " + cause);
  patience_.pause(pauses_.next());
  archive_.refresh();
}

}  // namespace walsift
