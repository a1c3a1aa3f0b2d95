#pragma once

#include <optional>
#include <string>

#include "archive/names.h"
#include "inspect/explain/server_log.h"

namespace walsift {

// What a log entry says about WAL.
struct Clue {
  // From kWaiting on these are troubles, and a later kind tells more than an earlier one.
  enum class Kind : std::uint8_t {
    kRestored,
    kStreaming,
    kRedoStart,
    kRedoDone,
    kTargetReached,
    kWorkerStarted,
    kSkipped,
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
  std::string message, process;
  std::optional<Lsn> lsn;              // where the server is, or the transaction of a conflict
  std::optional<SegmentName> segment;  // the same, with `offset`
  std::uint64_t offset = 0;
  Timeline timeline = 0;     // the server's
  std::optional<Lsn> bound;  // a fork, or the primary's position
  Timeline target = 0;       // the timeline that it should follow, or that it takes
  std::uint64_t number = 0;  // an xid, or the server's system identifier
  std::string name;          // of a slot, a subscription or a replication origin

  bool is_trouble() const { return kind >= Kind::kWaiting; }
  std::optional<Lsn> position(std::uint32_t segment_size) const {
    return segment ? segment->begin(segment_size) + offset : lsn;
  }
};

// Knows the English messages of PostgreSQL 12 to 18.
std::optional<Clue> find_clue(const LogEntry& entry);

}  // namespace walsift
