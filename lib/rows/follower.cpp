#include "rows/follower.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "base/option_names.h"
#include "redo/record_feed.h"

namespace walsift {
namespace {

constexpr auto kWalPollInterval = std::chrono::milliseconds(20);
// Each look for a file that is overdue reads a segment.
constexpr auto kOverduePollInterval = std::chrono::milliseconds(500);
// A run that a feed wakes still has to notice a stop, a request or a promotion.
constexpr auto kLongestFedRest = std::chrono::milliseconds(250);
constexpr auto kCopyingTime = std::chrono::seconds(2);

}  // namespace

Follower::Follower(Archive& archive, WalSource& wal, ArchiveMap& map, const DecodeOptions& options,
                   std::optional<MomentSearch> until)
    : archive_(archive),
      wal_(wal),
      map_(map),
      feed_(options.feed),
      database_(options.source.database_oid),
      timeline_(options.range.timeline),
      until_(until),
      patience_{.follow = true, .stop = options.stop, .warn = archive.patience().warn} {}

bool Follower::relist() {
  if (!archive_.refresh()) return false;
  map_.forget_floor();
  timelines_are_stale_ = true;
  return true;
}

void Follower::await_snapshot(const std::string& cause) {
  snapshot_alarm_.raise("waiting, as " + cause);
  patience_.pause(snapshot_pauses_.next());
  relist();
}

std::optional<Need> Follower::start_reading(Lsn next) {
  archive_.awaited().wait_from(next);
  return timelines_are_stale_ ? find_promotion(next) : std::nullopt;
}

Lsn Follower::readable_end(Lsn& end) {
  if (!until_) return end;
  seek_further(*until_, wal_);
  const Lsn readable = std::min(end, until_->lsn);
  if (until_->reached()) {
    end = readable;
    until_.reset();
  }
  return readable;
}

void Follower::rest(Deadline deadline) {
  const auto now = std::chrono::steady_clock::now();
  const auto latest = now + kLongestFedRest;
  if (feed_ != nullptr && feed_->rest(database_, std::min(deadline.value_or(latest), latest), !deadline))
    return;
  const bool is_near = deadline && *deadline < now + kWalPollInterval * 3 / 2;
  const auto poll = archive_.awaited().is_overdue() ? kOverduePollInterval : kWalPollInterval;
  std::this_thread::sleep_until(is_near ? *deadline : now + poll);
}

std::optional<Need> Follower::await_wal(Lsn next, Witnesses& witnesses, Deadline deadline) {
  if (const auto succession = archive_.succession()) throw Error(*succession);
  rest(deadline);
  if (!relist()) return std::nullopt;
  if (std::optional<Need> need = find_promotion(next)) return need;
  // The new segment may continue other files than those that were read, unless those have expired.
  const bool has_expired = archive_.find_segment(wal_.lineage, Lsn{next.value - 1}).copies.empty();
  if (const Lsn end = archive_.end(wal_.lineage); std::exchange(witnessed_end_, end) != end && !has_expired)
    witnesses.check(next, wal_.lineage.timeline_at(Lsn{next.value - 1}), wal_);
  return std::nullopt;
}

bool Follower::relists_for(const need::SoundWal& need) {
  return std::exchange(failed_at_, need.error.lsn) != need.error.lsn && relist();
}

std::optional<Need> Follower::find_promotion(Lsn next) {
  std::optional<Lineage> latest = await_lineage(next);
  if (!latest) return need::EndOfWaiting{"stopped while waiting for the archive"};
  timelines_are_stale_ = false;
  const Lsn fork = latest->fork_from(wal_.lineage);
  if (fork == kMaxLsn) return std::nullopt;
  if (fork < next) {
    throw Error(
        fmt::format("timeline {} branches off at {}, which abandons commits that were already given out",
                    latest->tip(), fork.text()),
        worded("Start anew on it, or stay on the old one with <timeline> {}.", wal_.lineage.tip()));
  }
  return need::NewTimeline{std::move(*latest), fork};
}

void Follower::switch_to(const need::NewTimeline& need) {
  if (until_) until_->lsn = std::min(until_->lsn, need.fork);
  wal_.lineage = need.lineage;
  map_.restart();
}

// A server makes a timeline's first segment before its history, and a copy takes time. So this waits until
// the history can be read, or a stop is asked for: going on meanwhile could give out commits that the new
// timeline abandons.
std::optional<Lineage> Follower::await_lineage(Lsn next) {
  Alarm trouble(patience_);
  Backoff pauses(kWalPollInterval, kOverduePollInterval);
  const auto began = Patience::Clock::now();
  for (auto unreadable_at = began;; relist()) {
    try {
      Lineage latest = archive_.lineage(timeline_);
      // A history that is cut off within an LSN seems to fork early.
      if (latest.fork_from(wal_.lineage) >= next || Patience::Clock::now() - unreadable_at > kCopyingTime) {
        trouble.clear("the timelines can be read again");
        return latest;
      }
    } catch (const Error& error) {
      if (patience_.stop_requested()) return std::nullopt;
      unreadable_at = Patience::Clock::now();
      if (unreadable_at - began > kCopyingTime / 2) trouble.raise("waiting, as " + error.summary());
    }
    std::this_thread::sleep_for(pauses.next());
    if (patience_.stop_requested()) return std::nullopt;
  }
}

}  // namespace walsift
