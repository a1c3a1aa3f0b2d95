#include "inspect/explain/log_digest.h"

#include <algorithm>
#include <utility>

#include "pg/record/wal_page_header.h"

namespace walsift {
namespace {

using Kind = Clue::Kind;

// Slots stay broken however much WAL is restored.
bool is_about_recovery(Kind kind) { return kind < Kind::kSlotLost; }

}  // namespace

void LogDigest::add(const LogEntry& entry) {
  auto clue = find_clue(entry);
  if (clue && clue->kind == Kind::kRestartPoint) {
    replayed_ = std::max(replayed_, clue->lsn.value_or(Lsn{}));
    clue.reset();
  }
  if (failures_.add(entry, clue)) return;
  stops_.add(entry, clue);
  // Every log has a start, so that alone does not show it to be the right one.
  understood_any_ |= (clue && clue->kind > Kind::kReady) || !stops().empty();
  if (!clue) return;
  note_state(*clue);
  const auto position = clue->position(segment_size_);
  if (clue->kind == Kind::kRestarted) {
    ++run_;
    told_to_end_ = false;
  } else if (clue->kind == Kind::kReady) {
    note_open_for_writes();
  } else if (clue->kind == Kind::kDecodingStarted) {
    note_working_slot(*clue);
  } else if (clue->kind == Kind::kTargetReached || clue->kind == Kind::kPromoted) {
    told_to_end_ = true;
    forget_troubles_before(kMaxLsn);
  } else if (clue->kind == Kind::kRewound) {
    forget_troubles_before(kMaxLsn);
  } else if (clue->is_trouble()) {
    note_trouble(*clue, position);
  } else if (position && clue->kind <= Kind::kRedoDone) {
    note_progress(*clue, *position);
  }
}

void LogDigest::note_state(const Clue& clue) {
  switch (clue.kind) {
    case Kind::kRestarted:
    case Kind::kPostmasterStarted:
    case Kind::kChildCrashed:
      shows_state_ = streaming_ = false;
      last_fetch_.reset();
      break;
    case Kind::kRedoStart:
      if (!last_fetch_ && !streaming_) last_fetch_ = clue;
      break;
    case Kind::kRestored:
    case Kind::kStreaming:
    case Kind::kReady:
      shows_state_ = true;
      streaming_ = clue.kind == Kind::kStreaming;
      last_fetch_ = clue.kind == Kind::kRestored ? std::optional(clue) : std::nullopt;
      break;
    case Kind::kReadOnly:
    case Kind::kUnblocked:
    case Kind::kSyncRestored:
    case Kind::kRewound:
    case Kind::kWorkerStarted:
    case Kind::kCopyFinished:
    case Kind::kDecodingStarted:
    case Kind::kSkipped:
    case Kind::kQueryCancelled: shows_state_ = true; break;
    default: shows_state_ |= clue.is_trouble();
  }
}

void LogDigest::note_working_slot(const Clue& clue) {
  const auto lost = open_.find(Kind::kSlotLost);
  if (lost != open_.end() && lost->second.clue.name == clue.name) forget_lost_slot();
}

// Only a recovery that ended unasked may have ended too early, and then the troubles of that run say why.
void LogDigest::note_open_for_writes() {
  const auto opened = open_.find(Kind::kOpened);
  const std::size_t doubtful_run = opened != open_.end() ? opened->second.run : SIZE_MAX;
  std::erase_if(open_, [&](const auto& open) {
    return is_about_recovery(open.first) && open.second.run != doubtful_run;
  });
}

void LogDigest::forget_troubles_before(Lsn position) {
  std::erase_if(open_, [&](const auto& open) {
    return is_about_recovery(open.first) && open.second.position.value_or(Lsn{}) < position;
  });
}

// A stuck server fetches the same segment again and again, so only one that it has not had before counts.
void LogDigest::note_progress(const Clue& clue, Lsn position) {
  // When redo is done, the server fetches its last segment once more.
  if (redo_done_ && clue.kind == Kind::kRestored && position_ && position < *position_ + segment_size_ &&
      *position_ < position + segment_size_)
    return;
  redo_done_ = clue.kind == Kind::kRedoDone;
  position_ = position;
  replayed_ = position;
  if (clue.timeline != 0) timeline_ = clue.timeline;
  if (clue.kind == Kind::kRedoStart) told_to_end_ = false;
  if (clue.kind != Kind::kRestored && clue.kind != Kind::kStreaming) return;
  if (clue.kind == Kind::kStreaming) {
    streams_again_ = true;
    for (auto& [kind, open] : open_) open.streams_again = true;
    const auto lost = open_.find(Kind::kSlotLost);
    if (lost != open_.end() && !lost->second.clue.is_own_slot()) forget_lost_slot();
  }
  const std::pair fetch(clue.timeline, position);
  if (fetch <= furthest_fetch_) return;
  const bool changes_timeline = furthest_fetch_.first != 0 && clue.timeline > furthest_fetch_.first;
  forget_troubles_before(changes_timeline               ? kMaxLsn
                         : clue.kind == Kind::kRestored ? position + segment_size_
                                                        : position);
  // What streaming asks for may never come, and be restored later.
  furthest_fetch_ = {clue.timeline, Lsn{position.value - (clue.kind == Kind::kStreaming ? 1 : 0)}};
}

void LogDigest::note_trouble(const Clue& clue, std::optional<Lsn> position) {
  if (clue.kind == Kind::kOpened && std::exchange(told_to_end_, false)) {
    last_fetch_.reset();
    forget_troubles_before(kMaxLsn);
    return;
  }
  Trouble fresh{.clue = clue,
                .position = position ? position : position_,
                .timeline = clue.timeline != 0 ? clue.timeline : timeline_,
                .run = run_};
  if (is_about_recovery(clue.kind) && position) {
    // Messages about one place differ by up to a page, and name a segment for any byte of it.
    std::erase_if(open_, [&](const auto& open) {
      const auto& [kind, old] = open;
      const std::uint64_t slack = old.clue.segment || !old.clue.lsn ? segment_size_ : 2 * kWalPageSize;
      return is_about_recovery(kind) && old.position && *position >= *old.position + slack;
    });
    position_ = position;
  }
  streams_again_ = false;
  if (clue.kind >= Kind::kRemoved && is_about_recovery(clue.kind))
    forget_lost_slot();  // it must not hide what is newer
  if (const auto old = open_.find(clue.kind); old != open_.end()) {
    // Only the message that invalidates a slot says why, and where it stood.
    if (clue.kind == Kind::kSlotLost && !clue.is_own_slot() && old->second.clue.name == clue.name) return;
    const Trouble& last = old->second;
    fresh.repeated = last.position == fresh.position;
    fresh.outlasts_streaming =
        fresh.repeated && (last.outlasts_streaming || (last.streams_again && last.run == run_));
  }
  open_.insert_or_assign(clue.kind, std::move(fresh));
}

std::optional<Trouble> LogDigest::trouble() const {
  if (open_.empty()) {
    if (!last_fetch_ || told_to_end_ || !shows_state_) return std::nullopt;
    const std::uint64_t fetched = last_fetch_->segment ? segment_size_ : 0;
    return Trouble{.clue = {.kind = Kind::kRestored},
                   .position = last_fetch_->position(segment_size_).value_or(Lsn{}) + fetched,
                   .timeline = timeline_,
                   .messages = {last_fetch_->message}};
  }
  Trouble worst = open_.rbegin()->second;
  worst.streams_again = streams_again_;
  for (const auto& [kind, open] : open_) {
    if (kind != worst.clue.kind && !is_about_recovery(worst.clue.kind)) continue;
    worst.messages.push_back(open.clue.message);
    worst.repeated |= open.repeated;
    if (kind == Kind::kOpened) worst.new_timeline = open.clue.target;
  }
  return worst;
}

}  // namespace walsift
