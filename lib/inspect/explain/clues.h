#pragma once

#include <optional>
#include <string>

#include "archive/names.h"
#include "inspect/explain/server_log.h"

namespace walsift {

// What a log entry says about WAL.
struct Clue {
  // Among the stops and among the troubles, a later kind tells more than an earlier one.
  enum class Kind : std::uint8_t {
    kRestarted,
    kReady,  // for writes
    kStartupExited,
    kRestored,
    kStreaming,
    kRedoStart,
    kRedoDone,
    kTargetReached,
    kPromoted,
    kWorkerStarted,
    kSkipped,

    // Stops, which no WAL mends.
    kArchiverFails,
    kCannotSubscribe,
    kPaused,
    kCannotStream,
    kLowSetting,
    kRestoreFails,
    kCrashed,

    // Troubles, which are held against the archive.
    kWaiting,
    kNoRecord,   // what the end of WAL looks like
    kBadRecord,  // what it seldom looks like
    kOpened,     // an archive recovery has ended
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
    kConflict,
  };

  Kind kind;
  std::string message, detail, process;
  std::optional<Lsn> lsn;              // where the server is, or the transaction of a conflict
  std::optional<SegmentName> segment;  // the same, with `offset`
  std::uint64_t offset = 0;
  Timeline timeline = 0;     // the server's
  std::optional<Lsn> bound;  // a fork, or the primary's position
  Timeline target = 0;       // the timeline that it should follow, or that it takes
  std::uint64_t number = 0;  // an xid, a process id, or the server's system identifier
  std::string name;          // of a slot, a subscription, a replication origin or a file

  bool is_stop() const { return kind >= Kind::kArchiverFails && !is_trouble(); }
  bool is_trouble() const { return kind >= Kind::kWaiting; }
  std::optional<Lsn> position(std::uint32_t segment_size) const {
    return segment ? segment->begin(segment_size) + offset : lsn;
  }
};

// Knows the English messages of PostgreSQL 12 to 18.
std::optional<Clue> find_clue(const LogEntry& entry);

}  // namespace walsift
