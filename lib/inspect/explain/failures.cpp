#include "inspect/explain/failures.h"

#include <algorithm>
#include <initializer_list>

namespace walsift {
namespace {

using Kind = Clue::Kind;
using Role = Actor::Role;
using Cause = Failure::Cause;

constexpr std::size_t kMaxUnclaimed = 64, kStartsOfALoop = 3;
constexpr std::chrono::hours kStaleAfter{1}, kLongestRetry{6};

bool mentions_any(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](auto phrase) { return mentions(text, phrase); });
}

bool is_about_connection(std::string_view message) {
  return mentions_any(
      message, {"could not connect to the publisher", "could not start WAL streaming", "data from WAL stream",
                "data to WAL stream", "could not create replication slot", "could not send end-of-streaming",
                "could not receive database system"});
}

bool is_refused_change(const LogEntry& entry) {
  return (entry.message.starts_with("cannot update table") ||
          entry.message.starts_with("cannot delete from table")) &&
         mentions_any(entry.message + entry.detail, {"replica identity", "Replica identity"});
}

bool lacks_publication(std::string_view message) {
  return message.starts_with("skipped loading publication") ||
         find_pattern("publication \"{name}\" does not exist", message) ||
         find_pattern("publications \"{} do not exist on the publisher", message);
}

Cause cause_of(const Actor& actor, const LogEntry& entry) {
  const std::string& message = entry.message;
  if (actor.role == Role::kWriter) return Cause::kIdentity;
  if (lacks_publication(message)) return Cause::kPublication;
  if (mentions(message, "worker due to timeout")) return Cause::kTimeout;
  if (mentions(message + entry.context, "\", output plugin \"")) return Cause::kDecoding;
  // A table's first copy comes through that stream too, and is not decoded.
  if (mentions(message, "could not receive data from WAL stream: ERROR:"))
    return actor.role == Role::kCopier ? Cause::kOther : Cause::kDecoding;
  if (is_about_connection(message) || find_pattern("replication slot \"{}\" is active", message) ||
      find_pattern("replication slot \"{}\" does not exist", message))
    return Cause::kConnection;
  return actor.role == Role::kDecoder ? Cause::kDecoding : Cause::kOther;
}

// Names are the user's, and so say nothing about who is speaking.
bool speaks_of_replication(std::string_view message) {
  std::string unquoted;
  bool quoted = false;
  for (const char c : message) {
    quoted ^= c == '"';
    if (!quoted) unquoted += c;
  }
  return mentions_any(unquoted, {"replication", "WAL", "recovery", "subscription", "publisher", "standby",
                                 "primary server", "timeline", "slot sync", "logical decoding",
                                 "archive command", "archiving", "archive_mode"});
}

bool is_unknown_warning(const LogEntry& entry) {
  const bool is_clients = entry.statement.empty() ? entry.backend == "client backend"
                                                  : !entry.statement.starts_with("START_REPLICATION");
  return !is_clients && !is_routine_error(entry.message) && speaks_of_replication(entry.message);
}

// An actor whose name the log does not show may be any.
bool may_be_same(const Actor& a, const Actor& b) {
  const auto agree = [](const std::string& x, const std::string& y) {
    return x == y || x.empty() || y.empty();
  };
  return a.role == b.role && agree(a.name, b.name) && agree(a.table, b.table);
}

bool is_proven(const Failure& failure, std::optional<LogTime> now) {
  if (!failure.retried_at || !now || failure.actor.role == Role::kCopier) return false;
  return *now - *failure.retried_at > std::max<std::chrono::seconds>(kProvenAfter, 2 * failure.lifetime);
}

}  // namespace

bool FailureTracker::add(const LogEntry& entry, const std::optional<Clue>& clue) {
  if (entry.time) now_ = entry.time;
  if (clue) note_clue(*clue, entry);
  if (clue && !clue->is_stop() && !clue->is_trouble()) return false;
  return note_notice(entry, clue.has_value()) || (entry.may_be_error() && note_error(entry, clue));
}

void FailureTracker::note_clue(const Clue& clue, const LogEntry& entry) {
  const auto forget = [&](auto passed) {
    std::erase_if(open_, [&](const auto& open) { return passed(open.second); });
  };
  const Actor copier{Role::kCopier, clue.name, clue.table};
  switch (clue.kind) {
    case Kind::kRestarted:
      running_.clear();
      sender_starts_.clear();
      break;
    case Kind::kWorkerStarted: note_start({Role::kApplier, clue.name}, entry); break;
    case Kind::kCopyStarted: note_start(copier, entry); break;
    case Kind::kDecodingStarted: note_decoding_start({Role::kDecoder, clue.name}, entry); break;
    case Kind::kWorkerExited: note_exit(clue, entry); break;
    case Kind::kDisabled: note_disabled(clue, entry); break;
    case Kind::kCopyFinished:
      running_.erase(entry.process);
      forget([&](const Failure& failure) { return may_be_same(failure.actor, copier); });
      break;
    case Kind::kDropped:
      forget([&](const Failure& failure) {
        return failure.actor.subscribes() && failure.actor.name == clue.name;
      });
      break;
    case Kind::kSkipped: {
      const auto worker = running_.find(entry.process);
      const Actor applier = worker != running_.end() ? worker->second : Actor{Role::kApplier};
      forget([&](const Failure& failure) { return may_be_same(failure.actor, applier); });
      break;
    }
    case Kind::kReady:
    case Kind::kReadOnly:
    case Kind::kStreaming: open_.erase(Actor{}); break;
    default: break;
  }
}

void FailureTracker::note_start(const Actor& actor, const LogEntry& entry) {
  if (!entry.process.empty()) running_.insert_or_assign(entry.process, actor);
  if (actor.subscribes()) subscriptions_.insert(actor.name);
  std::erase_if(open_, [&](const auto& open) {
    const auto& [failed, failure] = open;
    // A slot that was absent or in use has now been acquired.
    const bool connected = actor.role == Role::kDecoder && failure.cause == Cause::kConnection;
    return may_be_same(failed, actor) &&
           (connected || failure.cause <= Cause::kRestarts || is_proven(failure, now_));
  });
  for (auto& [failed, failure] : open_) {
    if (actor.subscribes() && failed.name == actor.name) failure.disabled = false;
    // Changes that a publisher has passed over stay lost.
    if (!may_be_same(failed, actor) || failure.entry.message.starts_with("skipped loading")) continue;
    failure.retried = true;
    // A client that polls its slot starts all the time.
    if (!failure.retried_at) failure.retried_at = entry.time;
  }
}

// This is all that a publisher sees of a subscriber that fails.
void FailureTracker::note_decoding_start(const Actor& decoder, const LogEntry& entry) {
  note_start(decoder, entry);
  if (entry.detail.empty() || (!entry.statement.empty() && !entry.statement.starts_with("START_REPLICATION")))
    return;
  const std::string position = entry.detail.substr(0, entry.detail.find(','));
  SenderStart& last = sender_starts_[decoder.name];
  const bool has_lasted = entry.time && last.time && *entry.time - *last.time > kProvenAfter;
  last = {position, entry.time, position == last.position && !has_lasted ? last.count + 1 : 1};
  if (last.count < kStartsOfALoop) return;
  open_.try_emplace(decoder, Failure{.actor = decoder,
                                     .cause = Cause::kRestarts,
                                     .entry = entry,
                                     .count = last.count,
                                     .retried_at = entry.time});
}

// A log that was cut, or has no process ids, shows only here that an error was a worker's.
void FailureTracker::note_exit(const Clue& exit, const LogEntry& entry) {
  const std::string process = std::to_string(exit.number);
  const auto error = std::ranges::find_if(errors_, [&](const Unclaimed& unclaimed) {
    return unclaimed.entry.process == process || unclaimed.entry.process.empty();
  });
  const auto worker = running_.find(process);
  const LogEntry& cause = error != errors_.end() ? error->entry : entry;
  // One whose error is known has ended for that reason, as has one that disabled its subscription.
  if (error == errors_.end() || !error->settled) {
    const Actor actor = worker != running_.end()
                            ? worker->second
                            : subscriber_by_signs(cause, mentions(exit.message, "tablesync"));
    const auto unknown = open_.find(Actor{});
    if (unknown != open_.end() && unknown->second.entry.message == cause.message) open_.erase(unknown);
    record(actor, cause_of(actor, cause), cause);
  }
  if (error != errors_.end()) errors_.erase(error);
  running_.erase(process);
}

void FailureTracker::note_disabled(const Clue& clue, const LogEntry& entry) {
  bool has_failed = false;
  for (auto& [failed, failure] : open_) {
    if (!failed.subscribes() || (failed.name != clue.name && !failed.name.empty()) || failure.retried)
      continue;
    has_failed = failure.disabled = true;
  }
  if (has_failed) return;
  const Actor applier{Role::kApplier, clue.name};
  record(applier, mentions(clue.message, "because of an error") ? Cause::kOther : Cause::kDisabled, entry);
  open_.at(applier).disabled = true;
}

// Failures that a server logs below the level of an error.
bool FailureTracker::note_notice(const LogEntry& entry, bool has_clue) {
  const std::string& message = entry.message;
  const auto worker = running_.find(entry.process);
  const bool is_known = worker != running_.end();
  if (message.starts_with("terminating walsender process due to replication timeout")) {
    record(actor_of(entry).value_or(Actor{Role::kSender}), Cause::kTimeout, entry);
  } else if (entry.severity == "WARNING" && lacks_publication(message)) {
    record(actor_of(entry).value_or(Actor{Role::kDecoder}), Cause::kPublication, entry);
  } else if (is_known && worker->second.table == kAllSequences && entry.severity == "WARNING") {
    record(worker->second, Cause::kOther, entry);
  } else if (is_known && worker->second.subscribes() &&
             find_pattern("process {number} still waiting for", message)) {
    record(worker->second, Cause::kLockWait, entry);
  } else if (is_known && find_pattern("process {number} acquired ", message)) {
    std::erase_if(open_, [&](const auto& open) {
      return open.first == worker->second && open.second.cause == Cause::kLockWait;
    });
  } else if (entry.severity == "WARNING" && !has_clue && is_unknown_warning(entry)) {
    const auto unknown = open_.find(Actor{});
    if (unknown == open_.end() || !unknown->second.entry.is_error()) record({}, Cause::kOther, entry);
  } else {
    return false;
  }
  return true;
}

bool FailureTracker::note_error(const LogEntry& entry, const std::optional<Clue>& clue) {
  const bool is_routine = is_routine_error(entry.message);
  const std::optional<Actor> actor = is_routine ? std::nullopt : actor_of(entry);
  // No archive helps a logical consumer, but lost slots and physical senders are held against it.
  const bool claimed = actor && (!clue || (actor->role >= Role::kDecoder && clue->kind != Kind::kSlotLost));
  if (claimed && !echoes_parallel_worker(*actor, entry)) record(*actor, cause_of(*actor, entry), entry);
  if (!entry.is_error() || !entry.statement.empty()) return claimed;

  const bool settled = claimed || clue || is_routine;
  if (!settled && entry.backend != "client backend" && speaks_of_replication(entry.message))
    record({}, Cause::kOther, entry);
  errors_.push_front({entry, settled});
  if (errors_.size() > kMaxUnclaimed) errors_.pop_back();
  return claimed;
}

// A parallel worker logs the real error, and its leader then fails for that reason. So with the warning that
// names the sequences which cannot be copied.
bool FailureTracker::echoes_parallel_worker(const Actor& leader, const LogEntry& entry) const {
  const auto failure = open_.find(leader);
  return mentions_any(entry.message, {"parallel apply worker", "sequence synchronization failed"}) &&
         failure != open_.end() && !failure->second.retried;
}

void FailureTracker::record(const Actor& actor, Cause cause, const LogEntry& entry) {
  Failure fresh{.actor = actor, .cause = cause, .entry = entry};
  auto old = open_.find(actor);
  if (old == open_.end()) {
    old = std::ranges::find_if(open_, [&](const auto& open) {
      return may_be_same(open.first, actor) && open.second.entry.message == entry.message;
    });
  }
  if (old != open_.end()) {
    const Failure& last = old->second;
    const auto lifetime =
        entry.time && last.retried_at ? *entry.time - *last.retried_at : std::chrono::seconds{};
    const bool is_same = last.entry.message == entry.message && last.entry.context == entry.context;
    if ((is_same || (cause == Cause::kTimeout && last.cause == cause)) && lifetime < kLongestRetry) {
      fresh.count = last.count + 1;
      fresh.lifetime = lifetime;
    }
    open_.erase(old);
  }
  open_.insert_or_assign(actor, std::move(fresh));
}

std::optional<Actor> FailureTracker::actor_of(const LogEntry& entry) const {
  const std::string& message = entry.message;
  if (is_refused_change(entry)) {
    return Actor{.role = Role::kWriter,
                 .table = find_pattern("table \"{table}\"", message).value_or(Clue{}).table};
  }
  if (entry.statement.starts_with("START_REPLICATION")) {
    return Actor{mentions(entry.statement, " LOGICAL ") ? Role::kDecoder : Role::kSender,
                 find_pattern("SLOT \"{name}\"", entry.statement).value_or(Clue{}).name};
  }
  const auto worker = running_.find(entry.process);
  // A client that is turned away may have the id of a worker that has ended. A worker's exit is logged.
  if (worker != running_.end() && entry.statement.empty() && entry.severity != "FATAL") return worker->second;
  const auto plugin = find_pattern("slot \"{name}\", output plugin \"", entry.context);
  if (plugin && !is_about_connection(message)) return Actor{Role::kDecoder, plugin->name};
  if (!entry.statement.empty()) return std::nullopt;

  const bool copies = mentions(entry.backend, "tablesync") ||
                      mentions_any(message, {"initial contents", "table copy could not",
                                             "could not fetch table", "table synchronization worker"});
  const bool subscribes =
      mentions(entry.context + message, "processing remote data for replication") ||
      (entry.backend.starts_with("logical replication") && entry.backend.ends_with("worker")) ||
      (entry.severity == "ERROR" && is_about_connection(message)) || lacks_publication(message) ||
      mentions_any(message,
                   {"logical replication target relation", "logical replication worker due to timeout",
                    "could not connect to the publisher"});
  if (copies || subscribes) return subscriber_by_signs(entry, copies);
  if (entry.backend == "walsender") return Actor{Role::kSender};
  return std::nullopt;
}

Actor FailureTracker::subscriber_by_signs(const LogEntry& entry, bool copies) const {
  Actor actor{copies || entry.context.starts_with("COPY ") ? Role::kCopier : Role::kApplier};
  if (const auto copy = find_pattern("COPY {table}, line", entry.context)) actor.table = copy->table;
  // With process ids, a worker that has no start in the log may be another subscription's.
  if (entry.process.empty() && subscriptions_.size() == 1) actor.name = *subscriptions_.begin();
  return actor;
}

std::vector<Failure> FailureTracker::open() const {
  std::vector<Failure> failures;
  for (const auto& [actor, failure] : open_) {
    if (is_proven(failure, now_)) continue;
    failures.push_back(failure);
    failures.back().stale = actor.role <= Role::kWriter && now_ && failure.entry.time &&
                            *now_ - *failure.entry.time > kStaleAfter;
  }
  return failures;
}

}  // namespace walsift
