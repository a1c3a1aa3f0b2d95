// The errors of replication processes that nothing later got past.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <vector>

#include "inspect/explain/clues.h"

namespace walsift {

// A process that takes part in replication, other than those of a standby's recovery.
struct Actor {
  // A later role is nearer to what a user must mend.
  enum class Role : std::uint8_t {
    kUnknown,
    kSender,   // of physical WAL, or one whose kind the log does not show
    kWriter,   // a client that changes a published table
    kDecoder,  // a logical sender, or a client that reads a logical slot
    kCopier,
    kApplier,
  };

  Role role{};
  std::string name;  // of its subscription or slot, if the log shows it
  std::string table;

  bool subscribes() const { return role >= Role::kCopier; }
  auto operator<=>(const Actor&) const = default;
};

// The last error of an actor.
struct Failure {
  enum class Cause : std::uint8_t {
    kDisabled,  // by hand
    kRestarts,  // of a slot's consumer, with no error on this side
    kOther,
    kConnection,
    kLockWait,
    kTimeout,
    kIdentity,
    kDecoding,
    kPublication,
  };

  Actor actor;
  Cause cause{};
  LogEntry entry;
  std::size_t count = 1;              // of this error in a row
  bool retried = false;               // the process has started again, and has not failed since
  bool disabled = false;              // its subscription
  bool stale = false;                 // the log goes on for long, with neither a repeat nor a sign of success
  std::optional<LogTime> retried_at;  // first
  std::chrono::seconds lifetime{};    // of the last retry that failed
};

// A process logs nothing when it succeeds, but one that fails is started again within seconds. So a retry
// that outlives this, and the retries before it, has got past the error.
inline constexpr std::chrono::minutes kProvenAfter{5};

// Follows a log, and keeps each failure until something shows that its actor has got past it.
class FailureTracker {
 public:
  // True if the entry is accounted for here, whatever else its clue might mean.
  bool add(const LogEntry& entry, const std::optional<Clue>& clue);
  std::vector<Failure> open() const;

 private:
  struct Unclaimed {
    LogEntry entry;
    bool settled;  // it is routine, or has a verdict already
  };

  // Where a logical sender has started, and how often in a row.
  struct SenderStart {
    std::string position;
    std::optional<LogTime> time;
    std::size_t count = 0;
  };

  void note_clue(const Clue& clue, const LogEntry& entry);
  void note_start(const Actor& actor, const LogEntry& entry);
  void note_decoding_start(const Actor& decoder, const LogEntry& entry);
  void note_exit(const Clue& exit, const LogEntry& entry);
  void note_disabled(const Clue& clue, const LogEntry& entry);
  bool note_notice(const LogEntry& entry, bool has_clue);
  bool note_error(const LogEntry& entry, const std::optional<Clue>& clue);
  bool echoes_parallel_worker(const Actor& leader, const LogEntry& entry) const;
  void record(const Actor& actor, Failure::Cause cause, const LogEntry& entry);
  std::optional<Actor> actor_of(const LogEntry& entry) const;
  Actor subscriber_by_signs(const LogEntry& entry, bool copies) const;

  std::map<Actor, Failure> open_;
  std::map<std::string, Actor> running_;  // by process
  std::set<std::string> subscriptions_;
  std::map<std::string, SenderStart> sender_starts_;  // by slot
  std::deque<Unclaimed> errors_;  // the newest first; the end of a worker may show whose one was
  std::optional<LogTime> now_;
};

}  // namespace walsift
