#include "inspect/explain/stops.h"

#include <algorithm>
#include <utility>

#include "inspect/explain/failures.h"

namespace walsift {
namespace {

using Kind = Clue::Kind;

constexpr std::size_t kMaxFatals = 32;

}  // namespace

void StopTracker::add(const LogEntry& entry, const std::optional<Clue>& clue) {
  if (stream_.flowing && stream_.time && entry.time && *entry.time - *stream_.time > kProvenAfter) {
    stream_.breaks = 0;
    forget({Kind::kCannotStream});
  }
  if (entry.severity == "FATAL" || entry.severity == "PANIC") note_fatal(entry, clue.has_value());
  if (clue) note_clue(*clue, entry);
}

void StopTracker::note_clue(const Clue& clue, const LogEntry& entry) {
  if (clue.kind == Kind::kReady) {
    // Both have ended, and their ids may be used again.
    startup_.clear();
    stream_ = {};
  }
  is_down_ = clue.kind == Kind::kShutDown;
  switch (clue.kind) {
    case Kind::kPostmasterStarted: postmaster_ = clue.process; break;
    case Kind::kRestarted:
      startup_ = clue.process;
      note_restart();
      break;
    case Kind::kStartupExited: note_startup_exit(clue); break;
    case Kind::kWorkerStarted:
    case Kind::kCopyStarted: forget({Kind::kNoWorkerSlot}); break;
    case Kind::kTargetReached: target_ = clue; break;
    case Kind::kUnblocked: forget({Kind::kBlocked}); break;
    case Kind::kSyncRestored: forget({Kind::kSyncWait}); break;
    case Kind::kRewindStarted: divergence_ = clue; [[fallthrough]];
    case Kind::kRewound: forget({Kind::kRewindFails}); break;
    case Kind::kRewindFails: note_rewind_failure(clue); break;
    case Kind::kStreaming: note_streaming(clue, entry); break;
    case Kind::kPromoted:
    case Kind::kOpened:
    case Kind::kReady: forget({Kind::kCannotStream}); [[fallthrough]];
    // Nothing is logged when replay resumes, but a paused server says none of these.
    case Kind::kRestored:
    case Kind::kWaiting:
    case Kind::kRedoDone: forget({Kind::kPaused, Kind::kPausedAtTarget, Kind::kBlocked}); break;
    case Kind::kRedoStart:
      startup_ = clue.process;
      redo_start_ = clue.lsn;
      target_.reset();
      forget({Kind::kPaused, Kind::kLowSetting, Kind::kEarlyTarget, Kind::kRestoreFails, Kind::kCrashed});
      break;
    default:
      if (clue.is_stop()) note_stop(clue);
  }
}

void StopTracker::note_stop(const Clue& clue) {
  Stop stop{clue};
  if (target_ && clue.kind == Kind::kPaused) stop.clue.kind = Kind::kPausedAtTarget;  // as 12 says it
  if (target_ && (stop.clue.kind == Kind::kPausedAtTarget || clue.kind == Kind::kShutDownAtTarget))
    stop.earlier = {target_->message};
  if (clue.kind == Kind::kEarlyTarget) stop.clue.lsn = redo_start_;
  if (clue.kind == Kind::kCannotStream && std::exchange(stream_.flowing, false)) ++stream_.breaks;
  open_.insert_or_assign(stop.clue.kind, stop);
}

// A start is no success if streaming from that very place has broken off again and again. Nor does
// it end a pause, as the receiver is another process than the one that replays.
void StopTracker::note_streaming(const Clue& clue, const LogEntry& entry) {
  const std::pair start(clue.timeline, clue.lsn.value_or(Lsn{}));
  stream_ = {.process = clue.process,
             .start = start,
             .time = entry.time,
             .flowing = true,
             .breaks = start == stream_.start ? stream_.breaks : 0};
  const auto stop = open_.find(Kind::kCannotStream);
  if (stop != open_.end() && stream_.breaks > 1) {
    stop->second.retried = true;
  } else {
    forget({Kind::kCannotStream});
  }
}

// pg_rewind names the file in one error, and the record in the next.
void StopTracker::note_rewind_failure(Clue clue) {
  if (divergence_) {
    clue.bound = divergence_->bound;
    if (clue.timeline == 0) clue.timeline = divergence_->timeline;
  }
  const auto earlier = open_.find(Kind::kRewindFails);
  if (earlier != open_.end() && earlier->second.clue.segment && clue.lsn) return;
  open_.insert_or_assign(Kind::kRewindFails, Stop{std::move(clue)});
}

void StopTracker::note_fatal(const LogEntry& entry, bool understood) {
  if (is_routine_error(entry.message)) return;
  const auto is = [&](const std::string& process, std::string_view backend) {
    return entry.backend == backend || (!process.empty() && entry.process == process);
  };
  Clue clue{
      .kind = Kind::kCrashed, .message = entry.message, .detail = entry.detail, .process = entry.process};
  fatals_.push_front({.clue = clue, .understood = understood});
  if (fatals_.size() > kMaxFatals) fatals_.pop_back();
  if (entry.severity == "PANIC" || is_down_ || is(startup_, "startup") || is(postmaster_, "postmaster") ||
      entry.context.starts_with("WAL redo at")) {
    open_.insert_or_assign(Kind::kCrashed, fatals_.front());
  } else if (is(stream_.process, "walreceiver")) {
    stream_.process.clear();
    clue.kind = Kind::kCannotStream;
    if (!understood) note_stop(clue);
  }
}

void StopTracker::note_startup_exit(const Clue& exit) {
  if (open_.contains(Kind::kShutDownAtTarget)) return;
  const auto cause = std::ranges::find_if(fatals_, [&](const Stop& fatal) {
    return fatal.clue.process.empty() || fatal.clue.process == std::to_string(exit.number);
  });
  open_.try_emplace(Kind::kCrashed, cause != fatals_.end()
                                        ? *cause
                                        : Stop{{.kind = Kind::kCrashed, .message = exit.message}});
}

// What still holds up a recovery is logged again. The archiver never says that it succeeds.
void StopTracker::note_restart() {
  std::erase_if(open_, [](const auto& open) { return open.first != Kind::kArchiverFails; });
  for (auto& [kind, stop] : open_) stop.retried = true;
  fatals_.clear();
  target_.reset();
  stream_ = {};
}

void StopTracker::forget(std::initializer_list<Kind> kinds) {
  for (const Kind kind : kinds) open_.erase(kind);
}

}  // namespace walsift
