#include "inspect/explain/stops.h"

#include <algorithm>

namespace walsift {
namespace {

using Kind = Clue::Kind;

constexpr std::size_t kMaxFatals = 32;

// Clients that are turned away can fill the log of a server that does not start.
bool is_said_to_clients(std::string_view message) {
  return message.find("the database system is ") != std::string_view::npos ||
         message.find("terminating ") != std::string_view::npos;
}

}  // namespace

void StopTracker::add(const LogEntry& entry, const std::optional<Clue>& clue) {
  if (entry.severity == "FATAL" || entry.severity == "PANIC") note_fatal(entry, clue.has_value());
  if (!clue) return;
  switch (clue->kind) {
    case Kind::kRestarted: note_restart(); break;
    case Kind::kStartupExited: note_startup_exit(*clue); break;
    case Kind::kWorkerStarted: mark_retried(Kind::kCannotSubscribe); break;
    case Kind::kStreaming:
    case Kind::kPromoted:
    case Kind::kOpened:
    case Kind::kReady: open_.erase(Kind::kCannotStream); [[fallthrough]];
    // Nothing is logged when replay resumes, but a paused server says none of these.
    case Kind::kRestored:
    case Kind::kWaiting:
    case Kind::kRedoDone: open_.erase(Kind::kPaused); break;
    case Kind::kRedoStart:
      for (const Kind kind : {Kind::kPaused, Kind::kLowSetting, Kind::kRestoreFails, Kind::kCrashed})
        open_.erase(kind);
      break;
    default:
      if (clue->is_stop()) open_.insert_or_assign(clue->kind, Stop{*clue});
  }
}

void StopTracker::note_fatal(const LogEntry& entry, bool understood) {
  if (is_said_to_clients(entry.message)) return;
  fatals_.push_front({.clue = {.kind = Kind::kCrashed,
                               .message = entry.message,
                               .detail = entry.detail,
                               .process = entry.process},
                      .understood = understood});
  if (fatals_.size() > kMaxFatals) fatals_.pop_back();
  if (entry.severity == "PANIC") open_.insert_or_assign(Kind::kCrashed, fatals_.front());
}

void StopTracker::note_startup_exit(const Clue& exit) {
  const auto cause = std::ranges::find_if(fatals_, [&](const Stop& fatal) {
    return fatal.clue.process.empty() || fatal.clue.process == std::to_string(exit.number);
  });
  open_.try_emplace(Kind::kCrashed, cause != fatals_.end()
                                        ? *cause
                                        : Stop{{.kind = Kind::kCrashed, .message = exit.message}});
}

// What still holds up a recovery is logged again. The archiver never says that it succeeds.
void StopTracker::note_restart() {
  std::erase_if(open_, [](const auto& open) { return open.first >= Kind::kPaused; });
  fatals_.clear();
  mark_retried(Kind::kArchiverFails);
}

void StopTracker::mark_retried(Kind kind) {
  if (const auto stop = open_.find(kind); stop != open_.end()) stop->second.retried = true;
}

}  // namespace walsift
