#include "inspect/explain/clues.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "base/ascii.h"

namespace walsift {
namespace {

using Kind = Clue::Kind;

// {FIELD} fills that member of a Clue, and {} stands for any text. The first pattern that fits counts.
struct Pattern {
  Kind kind;
  std::string_view text;
};

constexpr auto kPatterns = std::to_array<Pattern>({
    {Kind::kRestarted, "database system was "},
    {Kind::kRestarted, "database system shutdown was interrupted"},
    {Kind::kReady, "database system is ready to accept connections"},
    {Kind::kReadOnly, "database system is ready to accept read"},
    {Kind::kShutDown, "database system is shut down"},
    {Kind::kPostmasterStarted, "starting PostgreSQL "},
    {Kind::kChildCrashed, "terminating any other active server processes"},
    {Kind::kStartupExited, "startup process (PID {number}) "},
    {Kind::kRestored, "restored log file \"{segment}\" from archive"},
    {Kind::kStreaming, "started streaming WAL from primary at {lsn} on timeline {timeline}"},
    {Kind::kStreaming, "restarted WAL streaming at {lsn} on timeline {timeline}"},
    {Kind::kRedoStart, "starting backup recovery with redo LSN {lsn}, {} on timeline ID {timeline}"},
    {Kind::kRedoStart, "redo starts at {lsn}"},
    {Kind::kRestartPoint, "recovery restart point at {lsn}"},
    {Kind::kRedoDone, "redo done at {lsn}"},
    {Kind::kTargetReached, "recovery stopping "},
    {Kind::kPromoted, "received promote request"},
    {Kind::kPromoted, "promote trigger file found"},
    {Kind::kUnblocked, "recovery finished waiting after"},
    {Kind::kSyncRestored, "standby \"{}\" is now a {}synchronous standby"},
    {Kind::kSyncRestored, "parameter \"synchronous_standby_names\" "},

    {Kind::kWorkerStarted, "logical replication apply worker for subscription \"{name}\" has started"},
    {Kind::kCopyStarted,
     "logical replication table sync{} subscription \"{name}\", table \"{table}\" has started"},
    {Kind::kCopyFinished,
     "logical replication table sync{} subscription \"{name}\", table \"{table}\" has finished"},
    {Kind::kCopyStarted, "logical replication sequence sync{} subscription \"{name}\" has started"},
    {Kind::kCopyFinished, "logical replication sequence sync{} subscription \"{name}\" has finished"},
    {Kind::kDecodingStarted, "starting logical decoding for slot \"{name}\""},
    {Kind::kWorkerExited, "background worker \"logical replication {}worker\" (PID {number}) "},
    {Kind::kDisabled, "subscription \"{name}\" has been disabled because of an error"},
    {Kind::kDisabled,
     "logical replication {} subscription \"{name}\" will stop because the subscription was disabled"},
    {Kind::kDropped,
     "logical replication {} subscription \"{name}\" will stop because the subscription was removed"},
    {Kind::kSkipped, "logical replication completed skipping transaction at LSN {lsn}"},

    {Kind::kQueryCancelled, "canceling statement due to conflict with recovery"},
    {Kind::kQueryCancelled, "terminating connection due to conflict with recovery"},
    {Kind::kSyncWait, "canceling {}wait for synchronous replication"},
    {Kind::kArchiverFails, "archiving write-ahead log file \"{name}\" failed too many times"},
    {Kind::kArchiverFails, "archive command failed with exit code"},
    {Kind::kNoWorkerSlot, "out of logical replication worker slots"},
    {Kind::kNoWorkerSlot, "out of background worker slots"},
    {Kind::kPaused, "recovery has paused"},
    {Kind::kBlocked, "recovery still waiting after"},
    {Kind::kPausedAtTarget, "pausing at the end of recovery"},
    {Kind::kShutDownAtTarget, "shutdown at recovery target"},
    {Kind::kEarlyTarget, "requested recovery stop point is before consistent recovery point"},
    {Kind::kCannotStream, "could not receive data from WAL stream"},
    {Kind::kCannotStream, "could not send data to WAL stream"},
    {Kind::kCannotStream, "terminating walreceiver due to timeout"},
    {Kind::kCannotStream, "replication terminated by primary server"},
    {Kind::kCannotStream, "primary server contains no more WAL on requested timeline"},
    {Kind::kCannotStream, "specified neither {}primary_conninfo"},
    {Kind::kCannotStream, "could not connect to the primary server"},
    {Kind::kCannotStream, "streaming replication receiver {} could not connect to the primary server"},
    {Kind::kCannotStream, "could not receive database system identifier and timeline ID"},
    {Kind::kCannotStream, "could not start WAL streaming"},
    {Kind::kMinimalLevel, "hot standby is not possible because wal_level"},
    {Kind::kLowSetting, "hot standby is not possible"},
    {Kind::kLowSetting, "recovery aborted because of insufficient parameter settings"},
    {Kind::kRestoreFails, "could not restore file \"{name}\" from archive"},

    {Kind::kWaiting, "waiting for WAL to become available at {lsn}"},
    {Kind::kNoRecord, "invalid record length at {lsn}"},
    {Kind::kNoRecord, "invalid magic number 0000 in {} segment {segment},{} offset {offset}"},
    {Kind::kNoRecord, "unexpected pageaddr {} segment {segment},{} offset {offset}"},
    {Kind::kNoRecord, "missing contrecord at {lsn}"},
    {Kind::kBadRecord, "invalid magic number {} segment {segment},{} offset {offset}"},
    {Kind::kBadRecord, "invalid info bits {} segment {segment},{} offset {offset}"},
    {Kind::kBadRecord, "out-of-sequence timeline ID {} segment {segment},{} offset {offset}"},
    {Kind::kBadRecord, "unexpected timeline ID {} segment {segment},{} offset {offset}"},
    {Kind::kBadRecord, "could not read from {} segment {segment},{} offset {offset}"},
    {Kind::kBadRecord, "incorrect resource manager data checksum in record at {lsn}"},
    {Kind::kBadRecord, "record with incorrect prev-link {} at {lsn}"},
    {Kind::kBadRecord, "invalid resource manager ID {} at {lsn}"},
    {Kind::kBadRecord, "invalid record offset at {lsn}"},
    {Kind::kBadRecord, "record length {} at {lsn} too long"},
    {Kind::kBadRecord, "contrecord is requested by {lsn}"},
    {Kind::kBadRecord, "there is no contrecord flag at {lsn}"},
    {Kind::kBadRecord, "invalid contrecord length {} at {lsn}"},
    {Kind::kShortFetch, "archive file \"{segment}\" has wrong size"},
    {Kind::kOpened, "selected new timeline ID: {target}"},
    {Kind::kRemoved, "requested WAL segment {segment} has already been removed"},
    {Kind::kRemoved, "requested WAL segment pg_wal/{segment} has already been removed"},
    {Kind::kEndedEarly, "recovery ended before configured recovery target was reached"},
    {Kind::kEndedEarly, "WAL ends before end of online backup"},
    {Kind::kEndedEarly, "WAL ends before consistent recovery point"},
    {Kind::kNoCheckpoint, "could not locate {} checkpoint record at {lsn}"},
    {Kind::kNoCheckpoint, "could not locate {} checkpoint record"},
    {Kind::kNoCheckpoint, "could not find redo location {lsn} referenced"},
    {Kind::kNoCheckpoint, "could not find redo location referenced"},
    {Kind::kBadHistory, "syntax error in history file"},
    {Kind::kBadHistory, "invalid data in history file"},
    {Kind::kBadHistory, "recovery target timeline {target} does not exist"},
    {Kind::kMinimalLevel, "WAL was generated with {}minimal"},
    {Kind::kOtherSystem, "WAL file is from different database system{}pg_control {} is {number}"},
    {Kind::kOtherSystem, "WAL file is from different database system"},
    {Kind::kOtherSystem, "database system identifier differs between{}standby's identifier is {number}"},
    {Kind::kOtherSystem, "database system identifier differs between"},
    {Kind::kAheadOfPrimary, "requested starting point {lsn} is ahead of the WAL flush {} server {bound}"},
    {Kind::kAheadOfPrimary, "walreceiver requested start point {lsn} on {} flush position {bound}"},
    {Kind::kPrimaryBehind, "highest timeline {target} of the primary is behind recovery timeline {timeline}"},
    {Kind::kPastFork,
     "requested starting point {lsn} on timeline {timeline} is not in {} forked {} at {bound}"},
    {Kind::kPastFork, "requested starting point {lsn} on timeline {timeline} is not in"},
    {Kind::kPastFork, "new timeline {target} forked off {} timeline {timeline} before {} point {lsn}"},
    {Kind::kPastFork, "new timeline {target} is not a child of database system timeline {timeline}"},
    {Kind::kPastFork,
     "requested timeline {target} is not a child{} is at {lsn} on timeline {timeline},{} at {bound}"},
    {Kind::kPastFork, "requested timeline {target} is not a child"},
    {Kind::kPastFork,
     "requested timeline {target} does not contain minimum {} point {lsn} on timeline {timeline}"},
    {Kind::kPastFork, "requested timeline {timeline} is not in this server's history"},
    {Kind::kSlotLost, "invalidating slot \"{name}\" because its restart_lsn {lsn}"},
    {Kind::kSlotLost, "invalidating obsolete replication slot \"{name}\"\nThe slot's restart_lsn {lsn}"},
    {Kind::kSlotLost, "invalidating obsolete replication slot \"{name}\""},
    {Kind::kSlotLost, "can no longer {} replication slot \"{name}\""},
    {Kind::kSlotLost, "cannot read from logical replication slot \"{name}\""},
});

// What pg_rewind prints after its name. Before 15 it has errors of two levels.
constexpr auto kRewindPatterns = std::to_array<Pattern>({
    {Kind::kRewindStarted, "servers diverged at WAL location {bound} on timeline {timeline}"},
    {Kind::kRewound, "Done!"},
    {Kind::kRewound, "no rewind required"},
    {Kind::kRewindFails, "error: could not open file \"{}pg_wal/{segment}\": No such file"},
    {Kind::kRewindFails, "error: could not restore file \"{segment}\" from archive"},
    {Kind::kRewindFails, "fatal: could not restore file \"{segment}\" from archive"},
    {Kind::kRewindFails, "{}: could not find previous WAL record at {lsn}"},
    {Kind::kRewindFails, "{}: could not read WAL record at {lsn}"},
    {Kind::kRewindFails, "error: "},
    {Kind::kRewindFails, "fatal: "},
});

template <class Number>
bool read_number(std::string_view& text, Number& number) {
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return failure == std::errc();
}

bool read_field(std::string_view field, std::string_view& text, Clue& clue) {
  if (field == "timeline") return read_number(text, clue.timeline);
  if (field == "target") return read_number(text, clue.target);
  if (field == "offset") return read_number(text, clue.offset);
  if (field == "number") return read_number(text, clue.number);
  const std::string_view word = text.substr(0, text.find_first_not_of("0123456789ABCDEFabcdef/"));
  text.remove_prefix(word.size());
  if (field == "segment") return (clue.segment = SegmentName::parse(word)).has_value();
  return ((field == "lsn" ? clue.lsn : clue.bound) = parse_lsn(word)).has_value();
}

// Whether `text` begins as the pattern says.
bool match(std::string_view pattern, std::string_view text, Clue& clue) {
  const auto next_literal = [&] { return pattern.substr(0, pattern.find('{')); };
  while (consume(text, next_literal())) {
    pattern.remove_prefix(next_literal().size());
    if (pattern.empty()) return true;
    const std::string_view field = pattern.substr(1, pattern.find('}') - 1);
    pattern.remove_prefix(field.size() + 2);
    if (field.empty() || field == "name" || field == "table") {
      const std::string_view skipped = text.substr(0, text.find(next_literal()));
      if (!field.empty()) (field == "name" ? clue.name : clue.table) = skipped;
      text.remove_prefix(skipped.size());
    } else if (!read_field(field, text, clue)) {
      return false;
    }
  }
  return false;
}

std::optional<Clue> match_any(std::span<const Pattern> patterns, std::string_view text) {
  for (const Pattern& pattern : patterns) {
    if (!text.starts_with(pattern.text.front()) && !pattern.text.starts_with('{')) continue;
    if (Clue clue{.kind = pattern.kind}; match(pattern.text, text, clue)) return clue;
  }
  return std::nullopt;
}

// A message may stand behind an SQLSTATE, or be quoted by another, as in "could not receive data from WAL
// stream: ERROR:  ...". A statement that the server only logs is no message.
std::optional<Clue> match_message(const LogEntry& entry) {
  constexpr std::array<std::string_view, 3> kStatements = {"statement: ", "duration: ", "execute "};
  constexpr std::string_view kRewind = "pg_rewind: ";
  const std::size_t program = entry.message.find(kRewind);
  // Patroni passes the output on at its own level INFO.
  if (program != std::string::npos && (entry.severity.empty() || entry.severity == "INFO"))
    return match_any(kRewindPatterns, std::string_view(entry.message).substr(program + kRewind.size()));
  const std::string whole = entry.message + '\n' + entry.detail;
  std::optional<Clue> refusal;  // counts unless it quotes a cause that tells more
  for (std::string_view rest = whole; rest.size() > entry.detail.size();) {
    if (std::ranges::any_of(kStatements, [&](auto lead) { return rest.starts_with(lead); })) break;
    if (auto clue = match_any(kPatterns, rest)) {
      if (clue->kind != Kind::kCannotStream && (!refusal || clue->is_trouble())) return clue;
      if (!refusal) refusal = std::move(clue);
    }
    const auto colon = rest.find(": ");
    if (colon == std::string_view::npos) break;
    rest = trim(rest.substr(colon + 1));
  }
  return refusal;
}

// The detail quotes the command, in which %p has become pg_wal/NAME.
std::string file_in_command(std::string_view command) {
  constexpr std::string_view kFolder = "pg_wal/";
  const auto folder = command.find(kFolder);
  if (folder == std::string_view::npos) return {};
  command.remove_prefix(folder + kFolder.size());
  return std::string(command.substr(0, command.find_first_of(" \t\"';&|<>)")));
}

// The same words mean different things at different levels.
std::optional<Clue> weigh(Clue clue, const LogEntry& entry) {
  // To a standby's receiver every error is fatal, so this is another process.
  if (clue.kind == Kind::kCannotStream && entry.severity == "ERROR") return std::nullopt;
  // A file that is merely absent is logged like this for debugging.
  if (clue.kind == Kind::kRestoreFails && entry.severity.starts_with("DEBUG")) return std::nullopt;
  if (clue.kind == Kind::kWorkerExited && mentions(entry.message, "exit code 0")) return std::nullopt;
  if ((clue.kind == Kind::kCopyStarted || clue.kind == Kind::kCopyFinished) && clue.table.empty())
    clue.table = kAllSequences;
  if (clue.kind == Kind::kArchiverFails && clue.name.empty()) {
    // One failure is tried again, but a command that cannot be run ends the archiver before it counts them.
    if (entry.severity != "FATAL") return std::nullopt;
    clue.name = file_in_command(entry.detail);
  }
  return clue;
}

}  // namespace

std::optional<Clue> find_clue(const LogEntry& entry) {
  std::optional<Clue> clue = match_message(entry);
  if (!clue) return std::nullopt;
  clue->message = entry.message;
  clue->detail = entry.detail;
  clue->process = entry.process;
  if (clue->segment) clue->timeline = clue->segment->timeline;
  return weigh(std::move(*clue), entry);
}

std::optional<Clue> find_pattern(std::string_view pattern, std::string_view text) {
  const std::size_t start = text.find(pattern.substr(0, pattern.find('{')));
  Clue clue;
  if (start == std::string_view::npos || !match(pattern, text.substr(start), clue)) return std::nullopt;
  return clue;
}

bool is_routine_error(std::string_view message) {
  constexpr std::array<std::string_view, 5> kLeads = {"the database system is ", "terminating ", "canceling ",
                                                      "connection to client lost",
                                                      "cannot continue WAL streaming"};
  // A worker that one of these ends will meet it again.
  constexpr std::array<std::string_view, 5> kTimeouts = {
      "walreceiver due to timeout", "worker due to timeout", "due to lock timeout",
      "due to statement timeout", "due to transaction timeout"};
  return std::ranges::any_of(kLeads, [&](auto lead) { return message.starts_with(lead); }) &&
         std::ranges::none_of(kTimeouts, [&](auto words) { return mentions(message, words); });
}

}  // namespace walsift
