#include <fmt/core.h>

#include <algorithm>

#include "base/ascii.h"
#include "inspect/explain/verdict.h"

namespace walsift {
namespace {

using Kind = Clue::Kind;
using Outcome = Verdict::Outcome;

// An archiver takes files in the order of their names. The failing one proves nothing by being there, since
// many commands fail for just that reason.
bool has_later_segment(const Archive& archive, const WalFileName& file) {
  const std::uint32_t size = archive.identity().segment_size;
  return std::ranges::any_of(archive.timelines(), [&](Timeline timeline) {
    if (timeline < file.segment.timeline) return false;
    const bool from_start = timeline > file.segment.timeline || file.kind == FileKind::kHistory;
    const Lineage own = Lineage::only(timeline);
    const auto next = archive.next_segment(own, from_start ? Lsn{} : file.segment.begin(size) + size);
    return next && !std::ranges::all_of(archive.find_segment(own, *next).copies, &WalFile::may_grow);
  });
}

std::optional<Verdict> judge_archiver(const Evidence& known, const Stop& stop) {
  const std::string& name = stop.clue.name;
  const auto file = parse_wal_file_name(name);
  bool certain = !stop.retried;
  if (known.server) {
    const auto& waiting = known.server->unarchived;
    if (file ? !waiting.contains(name) : waiting.empty()) return std::nullopt;
    certain |= file.has_value();
  } else if (file) {
    if (has_later_segment(known.archive, *file)) return std::nullopt;
    const Lsn begin = file->segment.begin(known.archive.identity().segment_size);
    certain &=
        file->kind == FileKind::kSegment &&
        std::ranges::all_of(known.archive.find_segment(Lineage::only(file->segment.timeline), begin).copies,
                            &WalFile::may_grow);
  }
  return Verdict{
      .outcome = certain ? Outcome::kProblem : Outcome::kUndecided,
      .code = "archiver-failing",
      .message = fmt::format("the server {} archive {}", certain ? "cannot" : "has failed to",
                             file ? name : "its WAL"),
      .remedy = std::string(certain ? "" : "With --data-dir, walsift sees whether it still fails. If so: ") +
                "Run its archive_command by hand as the server's user, and mend what it complains of. pg_wal "
                "grows until then; remove nothing from it."};
}

Verdict judge_standby(const Stop& stop, const Verdict& by_wal) {
  Verdict verdict{.code = "cannot-stream",
                  .message = "the standby cannot stream from its primary",
                  .remedy = streaming_remedy(stop.clue.message, "primary_conninfo"),
                  .fault = by_wal.fault};
  if (stop.retried) {
    verdict.outcome = Outcome::kUndecided;
    verdict.message =
        "the standby's stream has broken off again and again at one place, and has started anew";
    verdict.remedy = "That is harmless if pg_stat_wal_receiver shows it moving on. If not: " + verdict.remedy;
  }
  if (by_wal.code == "wal-available")
    verdict.remedy += " Meanwhile its restore_command can fetch more WAL from this archive.";
  return verdict;
}

Verdict judge_blocked_replay(const Clue& clue) {
  Verdict verdict{
      .code = "replay-blocked",
      .message = "replay waits for a query on this standby, and the standby falls behind meanwhile",
      .remedy =
          "Wait for that query, or end it. max_standby_streaming_delay and "
          "max_standby_archive_delay bound such waits, unless they are -1."};
  if (mentions(clue.message, "on snapshot"))
    verdict.remedy += " hot_standby_feedback = on avoids those that a vacuum causes.";
  // "Conflicting processes: 12, 34."
  const std::string_view listed = trim(std::string_view(clue.detail).substr(clue.detail.find(':') + 1));
  const std::string_view processes = listed.substr(0, listed.find_first_not_of("0123456789, "));
  verdict.commands = {
      processes.empty()
          ? "SELECT pid, xact_start, query FROM pg_stat_activity WHERE xact_start IS NOT NULL ORDER BY "
            "xact_start;"
          : fmt::format("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid IN ({}) AND "
                        "pg_is_in_recovery();",
                        processes)};
  return verdict;
}

std::optional<Verdict> describe(const Evidence& known, const Stop& stop, const Verdict& by_wal) {
  switch (stop.clue.kind) {
    case Kind::kArchiverFails: return judge_archiver(known, stop);
    case Kind::kBlocked: return judge_blocked_replay(stop.clue);
    case Kind::kEarlyTarget: return judge_early_target(known, stop.clue);
    case Kind::kRewindFails: return judge_rewind(known, stop.clue);
    case Kind::kQueryCancelled:
      return Verdict{
          .outcome = Outcome::kHarmless,
          .code = "query-cancelled",
          .message = "replay has cancelled a query that was in its way, and has gone on",
          .remedy =
              "To spare queries, set hot_standby_feedback = on, which costs bloat on the primary, or "
              "raise max_standby_streaming_delay, which costs lag."};
    case Kind::kSyncWait:
      return Verdict{
          .outcome = Outcome::kUndecided,
          .code = "commits-wait",
          .message = "a commit has waited for a synchronous standby, and none has connected since",
          .remedy =
              "That is harmless if this shows as many with sync_state 'sync' or 'quorum' as "
              "synchronous_standby_names asks for. "
              "If not, every commit hangs: give that standby's log to `walsift explain`.",
          .commands = {"SELECT application_name, state, sync_state, replay_lag FROM pg_stat_replication;"}};
    case Kind::kNoWorkerSlot:
      return Verdict{.code = "no-worker-slot",
                     .message = "a subscription's worker cannot be started",
                     .remedy =
                         "Raise max_logical_replication_workers and max_worker_processes, and restart. Each "
                         "subscription needs one worker, and one more while it copies a table."};
    case Kind::kPausedAtTarget:
      return Verdict{
          .code = "paused-at-target",
          .message = "the recovery has reached its target, and stays read-only until it is told to go on",
          .remedy =
              "Look at the data. If it is not far enough, restart with a later target; an earlier one "
              "needs a new restore. If it is right, this ends the recovery and opens for writes.",
          .commands = {"SELECT pg_wal_replay_resume();"}};
    case Kind::kShutDownAtTarget:
      return Verdict{
          .code = "paused-at-target",
          .message = "the recovery has reached its target and shut down, as it will at every start",
          .remedy = "Set recovery_target_action to 'promote' or 'pause', and start the server again."};
    case Kind::kCannotStream: return judge_standby(stop, by_wal);
    case Kind::kPaused:
      return Verdict{
          .outcome = Outcome::kUndecided,
          .code = "recovery-paused",
          .message = "replay was paused, and a server does not log when it resumes",
          .remedy = "If `SELECT pg_is_wal_replay_paused()` is true, run `SELECT pg_wal_replay_resume()`."};
    case Kind::kLowSetting:
      return Verdict{
          .code = "setting-too-low",
          .message = "replay has stopped, since a setting is lower than it was on the primary" +
                     (stop.clue.detail.empty() ? "" : ": " + stop.clue.detail),
          .remedy = "Raise that setting to the primary's value or above, and restart this server."};
    case Kind::kRestoreFails:
      return Verdict{
          .code = "restore-command-broken",
          .message = fmt::format("restore_command could not be run, or was killed, while it fetched {}",
                                 stop.clue.name),
          .remedy =
              "Try it by hand as the server's user, with the server's PATH. For a file that is absent "
              "it must exit with a status from 1 to 125. Then start the server again."};
    default:
      return Verdict{
          .code = "server-failed",
          .message = "the server has failed, and the log shows no start after that",
          .remedy =
              "Mend what the message names, and start it again. `walsift verify` shows whether the "
              "archive is at fault.",
          .fault = by_wal.fault};
  }
}

// Whether the stop tells more than what was found by holding the server against the archive.
bool outranks(const Evidence& known, const Stop& stop, const Verdict& by_wal) {
  if (stop.clue.kind == Kind::kQueryCancelled) return by_wal.outcome == Outcome::kHarmless;
  if (by_wal.outcome != Outcome::kProblem) return true;
  switch (stop.clue.kind) {
    case Kind::kSyncWait:
    case Kind::kArchiverFails:
    case Kind::kNoWorkerSlot: return false;
    case Kind::kPaused:
    case Kind::kCannotStream:
      // These explain why a server lacks WAL, unless its log has a better reason.
      return (by_wal.code == "wal-available" || by_wal.code == "wal-gone") &&
             (!known.trouble || known.trouble->clue.kind < Kind::kShortFetch);
    default: return !stop.understood;
  }
}

}  // namespace

std::string streaming_remedy(std::string_view message, std::string_view connection) {
  const auto says = [&](std::string_view words) { return mentions(message, words); };
  if (says("replication slot") && says("does not exist")) {
    return "Make that slot on the server that it streams from, or correct the slot's name. A failover does "
           "not carry slots over by itself.";
  }
  if (says("replication slot") && says("is active")) {
    return "Another consumer holds that slot: find it in pg_stat_replication, and give each a slot of its "
           "own. A dead connection lets go after wal_sender_timeout.";
  }
  if (says("terminated by primary") || says("no more WAL on requested timeline")) {
    return "The primary has shut down, or has left the timeline that this server follows. In that case set "
           "recovery_target_timeline to 'latest', and restart.";
  }
  if (says("specified neither")) return "Set primary_conninfo, restore_command or both.";
  if (says("due to timeout") || says("WAL stream:")) {
    return "The log of the server that it streams from says why that one ended or fell silent. If it was "
           "only busy, raise wal_sender_timeout there and wal_receiver_timeout here.";
  }
  return fmt::format(
      "Check that the primary is running, and try {} by hand from this server. The message says what failed.",
      connection);
}

Verdict judge_stops(const Evidence& known, const Verdict& by_wal) {
  std::optional<Verdict> worst;
  for (const auto& [kind, stop] : known.stops) {
    if (!outranks(known, stop, by_wal)) continue;
    auto verdict = describe(known, stop, by_wal);
    if (!verdict) continue;
    const bool follows_problem = worst && worst->outcome == Outcome::kProblem;
    if (follows_problem && (stop.understood || verdict->outcome != Outcome::kProblem)) continue;
    verdict->messages = stop.earlier;
    verdict->messages.push_back(stop.clue.message);
    worst = std::move(verdict);
  }
  return worst.value_or(by_wal);
}

bool is_archiver_failing(const Evidence& known) {
  const auto stop = known.stops.find(Kind::kArchiverFails);
  return stop != known.stops.end() && judge_archiver(known, stop->second);
}

}  // namespace walsift
