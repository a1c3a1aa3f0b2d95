#include "inspect/explain/explain.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "base/ascii.h"
#include "base/human.h"
#include "pg/record/xlog.h"
#include "rows/source/backup_choice.h"
#include "wal/reader.h"

namespace walsift {
namespace {

std::string on_one_line(std::string_view text) {
  std::string line;
  for (const char c : text) {
    if (!is_space(c) || !line.ends_with(' ')) line += is_space(c) ? ' ' : c;
  }
  return line;
}

LogDigest digest_log(const ExplainOptions& options, std::uint32_t segment_size) {
  LogDigest digest(segment_size);
  const auto add = [&](const LogEntry& entry) { digest.add(entry); };
  for (const std::string& path : options.log_paths) read_log(path, add);
  parse_log(options.message, add);
  if (!digest.understood_any()) parse_log(on_one_line(options.message), add);
  return digest;
}

// The log knows where a slot stood, and the data directory where its consumer did.
std::optional<ReplicationSlot> lost_slot(const Evidence& known) {
  const std::vector<ReplicationSlot> slots =
      known.server ? known.server->slots : std::vector<ReplicationSlot>();
  if (!known.trouble || known.trouble->clue.kind != Clue::Kind::kSlotLost) {
    const auto lost = std::ranges::find_if(slots, &ReplicationSlot::lost);
    return lost == slots.end() ? std::nullopt : std::optional(*lost);
  }
  const Clue& clue = known.trouble->clue;

  const auto saved = std::ranges::find(slots, clue.name, &ReplicationSlot::name);
  ReplicationSlot slot = saved != slots.end() && saved->lost ? *saved : ReplicationSlot{.name = clue.name};
  if (clue.lsn) slot.restart = clue.lsn;
  if (mentions(clue.detail, "xid horizon") || mentions(clue.detail, "conflicting with recovery") ||
      mentions(clue.detail, "rows_removed")) {
    if (!slot.lost) slot.loss = ReplicationSlot::Loss::kHorizon;
  }
  if (mentions(clue.detail, "wal_level")) slot.loss = ReplicationSlot::Loss::kWalLevel;
  if (mentions(clue.detail, "idle")) slot.loss = ReplicationSlot::Loss::kIdle;
  if (!slot.needs_from() && !clue.is_own_slot() && known.server && known.server->recovers)
    slot.restart = known.server->wal_end;
  return slot;
}

// A standby's or a subscriber's log may speak of a slot that is not its own.
bool is_mended_slot(const Evidence& known) {
  if (!known.trouble || known.trouble->clue.kind != Clue::Kind::kSlotLost || !known.server) return false;
  const DataDirectory& server = *known.server;
  const auto saved = std::ranges::find(server.slots, known.trouble->clue.name, &ReplicationSlot::name);
  if (saved != server.slots.end()) return !saved->lost;
  return (!server.recovers || known.trouble->clue.is_own_slot()) &&
         server.system_id == known.archive.identity().system_id;
}

Verdict judge(const Evidence& known) {
  const auto slot = lost_slot(known);
  if (slot && known.trouble && known.trouble->clue.kind == Clue::Kind::kSlotLost)
    return judge_lost_slot(known, *slot);
  const Verdict verdict = judge_recovery(known);
  return slot && verdict.outcome != Verdict::Outcome::kProblem ? judge_lost_slot(known, *slot) : verdict;
}

int gravity(Verdict::Outcome outcome) {
  return outcome == Verdict::Outcome::kProblem ? 2 : outcome == Verdict::Outcome::kUndecided ? 1 : 0;
}

// A server that cannot recover comes first, then the processes that replicate, and last what they hold back.
Verdict weigh_failures(const Evidence& known, Verdict verdict) {
  const auto worst = std::ranges::max_element(known.failures, {}, [](const Failure& failure) {
    return std::tuple(gravity(outcome_of(failure)), failure.actor.role, failure.cause);
  });
  if (worst != known.failures.end() && gravity(outcome_of(*worst)) > gravity(verdict.outcome))
    verdict = judge_failure(known, *worst);
  if (verdict.outcome != Verdict::Outcome::kProblem) verdict = judge_held_wal(known).value_or(verdict);
  for (const Failure& failure : known.failures) {
    const std::string& message = failure.entry.message;
    const auto is_told = [&](const auto& told) { return std::ranges::find(told, message) != told.end(); };
    if (!is_told(verdict.messages) && !is_told(verdict.also)) verdict.also.push_back(message);
  }
  return verdict;
}

std::vector<std::string> split_into_lines(const std::vector<std::string>& messages) {
  std::vector<std::string> lines;
  for (std::string_view rest : messages) {
    while (!rest.empty()) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      if (!trim(line).empty()) lines.emplace_back(trim(line));
    }
  }
  return lines;
}

// A standby that replays follows each checkpoint with a restartpoint, which lags by two or three.
constexpr std::size_t kUnfollowedCheckpoints = 4;

// Damage is no concern here: it has a verdict of its own.
bool archive_is_far_ahead(const Evidence& known, Lsn replayed) try {
  ReadOptions options{.lineage = known.archive.lineage(known.intended()), .start = replayed, .rmgrs = {}};
  options.rmgrs.set(static_cast<std::size_t>(Rmgr::kXlog));
  options.start = std::max(replayed, known.archive.begin(options.lineage));
  RecordReader reader(known.archive, std::move(options), known.pool);
  std::size_t checkpoints = 0;
  while (const auto chunk = reader.next()) {
    for (const RawRecord& record : chunk->records)
      checkpoints += is_checkpoint(xlog_op(record.info())) ? 1U : 0U;
    if (checkpoints > kUnfollowedCheckpoints) return true;
  }
  return false;
} catch (const WalError&) {
  return false;
}

Verdict replay_behind(std::string message, Lsn replayed) {
  return {
      .outcome = Verdict::Outcome::kUndecided,
      .code = "replay-behind",
      .message = std::move(message),
      .remedy =
          "That is harmless if `SELECT pg_last_wal_replay_lsn()` moves on, or recovery_min_apply_delay "
          "is meant. If not, replay is paused or waits for a query, and this shows which.",
      .commands = {"SELECT pg_is_wal_replay_paused(), pid, backend_type, wait_event, xact_start, query",
                   "  FROM pg_stat_activity WHERE backend_type = 'startup' OR xact_start IS NOT NULL ORDER "
                   "BY xact_start;"},
      .lsn = replayed};
}

// That nothing was found is no evidence by itself, and nor is it that a standby receives WAL.
std::optional<Verdict> doubt(const Evidence& known, const LogDigest& digest, const Verdict& verdict,
                             bool has_log) {
  constexpr std::size_t kLongQueue = 16;
  if (verdict.outcome != Verdict::Outcome::kHarmless) return std::nullopt;
  if (known.server && known.server->unarchived.size() >= kLongQueue) {
    return Verdict{
        .outcome = Verdict::Outcome::kUndecided,
        .code = "archiver-failing",
        .message = count_text(known.server->unarchived.size(), "file") + " wait for the archiver",
        .remedy =
            "Give the server's log with --log, or look at pg_stat_archiver. pg_wal grows until they "
            "are archived; remove nothing from it."};
  }
  if (known.server && !known.server->is_backup && known.server->checkpoints_ahead >= kUnfollowedCheckpoints) {
    return replay_behind(
        fmt::format("the server has received WAL up to {}, but its files show no replay past {}, {} earlier",
                    known.server->wal_end.text(), known.server->applied.text(),
                    count_text(known.server->checkpoints_ahead, "checkpoint")),
        known.server->applied);
  }
  if (has_log && !known.server && known.streams && archive_is_far_ahead(known, digest.replayed())) {
    return replay_behind(
        fmt::format("the server streams, but its log shows no replay past {}, and the archive "
                    "has more than {} checkpoints since",
                    digest.replayed().text(), kUnfollowedCheckpoints),
        digest.replayed());
  }
  if (known.server || digest.shows_state()) return std::nullopt;
  return Verdict{
      .outcome = Verdict::Outcome::kUndecided,
      .code = "undecided",
      .message = "the log shows no error, but ends before the server has opened, fetched WAL or replicated",
      .remedy = "Give the rest of the log, or the server's data directory with --data-dir."};
}

std::vector<SlotStatus> judge_slots(const Evidence& known, const DataDirectory& server) {
  const Archive& archive = known.archive;
  std::vector<SlotStatus> slots;
  Lsn oldest = kMaxLsn;
  for (const ReplicationSlot& slot : server.slots) {
    const bool holds = !slot.lost && slot.restart && *slot.restart < server.wal_end;
    slots.push_back({slot, holds ? server.wal_end - *slot.restart : 0});
    oldest = std::min(oldest, slot.needs_from().value_or(kMaxLsn));
  }
  if (oldest == kMaxLsn || server.system_id != archive.identity().system_id) return slots;

  const bool is_archived = std::ranges::binary_search(archive.timelines(), server.timeline);
  const ArchiveHealth health = examine_archive(
      archive, {.timeline = is_archived ? server.timeline : known.intended(), .start = oldest}, known.pool);
  const Lineage& lineage = health.intended();
  const Lsn open_segment = round_down(server.wal_end, archive.identity().segment_size);
  for (SlotStatus& status : slots) {
    const auto restart = status.slot.needs_from();
    status.archived = restart && archive.begin(lineage) <= *restart && archive.end(lineage) >= open_segment &&
                      health.next_break(lineage, *restart) == nullptr;
  }
  return slots;
}

// The verdict stands whether or not the rows can be shown.
void add_rows(Archive& archive, const ExplainOptions& options, ThreadPool& pool, Explanation& explanation) {
  constexpr std::size_t kMaxShown = std::size_t{64} << 10;
  Verdict& verdict = explanation.verdict;
  const Lsn commit = verdict.lsn.value_or(Lsn{});
  const std::string all_rows =
      fmt::format("`walsift rows ARCHIVE --catalog FILE --start {} --end {}` lists all its rows.",
                  commit.text(), (commit + 1).text());
  if (!has_source(options.source, archive)) {
    verdict.remedy += " To see its rows here, give a snapshot of the publisher with --catalog.";
    return;
  }
  File printed = File::temporary();
  try {
    PrintSink sink(options.print, pool, printed);
    DecodeSummary summary =
        decode_changes(archive,
                       {.source = options.source,
                        .range = {.start = commit, .end = commit + 1, .timeline = options.timeline}},
                       pool, sink);
    sink.finish(summary);
  } catch (const Error& error) {
    verdict.remedy += fmt::format(" Its rows cannot be shown: {}. {}", error.summary(), error.remedy());
    return;
  }
  Buffer head;
  head.advance(printed.read_at(0, {head.prepare(kMaxShown), kMaxShown}));
  explanation.rows = head.text().substr(0, head.text().rfind('\n') + 1);
  if (explanation.rows.size() < printed.size())
    verdict.remedy += " Only the first rows are shown; " + all_rows;
}

}  // namespace

Explanation explain(Archive& archive, const ExplainOptions& options, ThreadPool& pool) {
  if (options.timeline) archive.lineage(options.timeline);  // it must exist
  LogDigest digest = digest_log(options, archive.identity().segment_size);
  Evidence known{archive,           digest.trouble(),      digest.stops(),
                 digest.failures(), digest.is_streaming(), std::nullopt,
                 options.timeline,  options.source,        pool};
  if (!options.data_directory.empty()) known.server = read_data_directory(options.data_directory, pool);
  if (known.server && known.server->replay_waits)
    known.stops.try_emplace(Clue::Kind::kBlocked, Stop{.clue = {.kind = Clue::Kind::kBlocked}});
  if (is_mended_slot(known)) {
    digest.forget_lost_slot();
    known.trouble = digest.trouble();
  }
  if (!digest.understood_any() && !known.server) {
    return {{.outcome = Verdict::Outcome::kUndecided,
             .code = "undecided",
             .message = "no message about WAL, recovery or replication was found",
             .remedy =
                 "Give the log of the server that is stuck, in English (lc_messages = 'C'), or its data "
                 "directory with --data-dir. `walsift verify` checks the archive alone."}};
  }
  Verdict by_wal = judge(known);
  if (known.trouble) by_wal.messages = known.trouble->messages;
  Verdict verdict = weigh_failures(known, judge_stops(known, by_wal));
  verdict.messages = split_into_lines(verdict.messages);
  verdict.also = split_into_lines(verdict.also);
  Explanation explanation{
      .verdict = doubt(known, digest, verdict, !options.log_paths.empty()).value_or(verdict),
      .server = known.server};
  // A log shows what a standby receives, but not what it replays.
  if (known.streams && !known.server && explanation.verdict.outcome == Verdict::Outcome::kHarmless &&
      explanation.verdict.remedy.empty()) {
    explanation.verdict.remedy =
        "It receives WAL. If `SELECT pg_last_wal_replay_lsn()` stands still all the same, a query holds "
        "replay up, "
        "which --data-dir shows while the server runs.";
  }
  if (known.server) explanation.slots = judge_slots(known, *known.server);
  if (explanation.verdict.has_rows) add_rows(archive, options, pool, explanation);
  return explanation;
}

}  // namespace walsift
