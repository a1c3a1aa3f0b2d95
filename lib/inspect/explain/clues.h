// The server's messages that bear on recovery and replication.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "inspect/explain/server_log.h"
#include "storage/archive/file_names.h"

namespace walsift {

// What a log entry says about WAL.
struct Clue {
  // Among the stops and among the troubles, a later kind tells more than an earlier one.
  enum class Kind : std::uint8_t {
    kRestartPoint,
    kRestarted,
    kShutDown,
    kPostmasterStarted,
    kChildCrashed,
    kReady,  // for writes
    kReadOnly,
    kStartupExited,
    kRestored,
    kStreaming,
    kRedoStart,
    kRedoDone,
    kTargetReached,
    kPromoted,
    kUnblocked,
    kSyncRestored,
    kRewindStarted,
    kRewound,

    // The life of replication processes.
    kWorkerStarted,
    kCopyStarted,
    kCopyFinished,
    kDecodingStarted,
    kWorkerExited,
    kSkipped,
    kDisabled,
    kDropped,

    // Stops, which no WAL mends.
    kQueryCancelled,
    kSyncWait,
    kArchiverFails,
    kNoWorkerSlot,
    kPaused,
    kCannotStream,
    kBlocked,
    kPausedAtTarget,
    kShutDownAtTarget,
    kLowSetting,
    kEarlyTarget,
    kRestoreFails,
    kRewindFails,
    kCrashed,

    // Troubles, which are held against the archive.
    kWaiting,
    kNoRecord,   // what the end of WAL looks like
    kBadRecord,  // what it seldom looks like
    kShortFetch,
    kOpened,  // an archive recovery has ended
    kRemoved,
    kEndedEarly,
    kNoCheckpoint,
    kBadHistory,
    kMinimalLevel,
    kOtherSystem,
    kAheadOfPrimary,
    kPrimaryBehind,
    kPastFork,
    kSlotLost,
  };

  Kind kind{};
  std::string message, detail, process;
  std::optional<Lsn> lsn;              // where the server is
  std::optional<SegmentName> segment;  // the same, with `offset`
  std::uint64_t offset = 0;
  Timeline timeline = 0;     // the server's
  std::optional<Lsn> bound;  // a fork, or the primary's position
  Timeline target = 0;       // the timeline that it should follow, or that it takes
  std::uint64_t number = 0;  // an xid, a process id, or the server's system identifier
  std::string name;          // of a slot, a subscription, a replication origin or a file
  std::string table;

  bool is_stop() const { return kind >= Kind::kQueryCancelled && !is_trouble(); }
  bool is_trouble() const { return kind >= Kind::kWaiting; }
  // Of kSlotLost: the slot is this server's, and not one that it streams from.
  bool is_own_slot() const { return message.starts_with("invalidating"); }
  std::optional<Lsn> position(std::uint32_t segment_size) const {
    return segment ? segment->begin(segment_size) + offset : lsn;
  }
};

// In the place of a table's name, for the worker that copies a subscription's sequences. No name has a NUL.
inline constexpr std::string_view kAllSequences{"\0sequences", 10};

// Knows the English messages of PostgreSQL 12 to 19.
std::optional<Clue> find_clue(const LogEntry& entry);

// The fields of a pattern as in clues.cpp, which may begin anywhere in `text`.
std::optional<Clue> find_pattern(std::string_view pattern, std::string_view text);

inline bool mentions(std::string_view text, std::string_view words) {
  return text.find(words) != std::string_view::npos;
}

// Whether an error only ends a process that was told to end, or turns a client away.
bool is_routine_error(std::string_view message);

}  // namespace walsift
