// What a scan lacks in order to go on. The stage that finds this out winds up and returns, and the driver
// meets the need before it scans again.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>

#include "storage/archive/archive.h"

namespace walsift {
namespace need {

// The first records of a transaction that commits.
struct TransactionStart {
  FullXid xid{};
};

// The page that held a row which was changed.
struct RowPage {};

// Large values that were written before the scan began.
struct OlderValues {
  Oid table{};
  bool lasts = false;    // all of the table's values outlast the run
  Lsn back_to;           // no earlier ones are asked for
  bool at_once = false;  // all from there on are, and not just enough to find one
};

// The records that were skipped, as one of their tables has come into the selection.
struct SkippedTables {
  std::set<Oid> tables;
};

// The same records again: they went by the wrong files until a move of the database was known.
struct MovedFiles {};

// WAL that can be read.
struct SoundWal {
  WalError error;
};

// The WAL of the timeline that a promotion has begun.
struct NewTimeline {
  Lineage lineage;
  Lsn fork;
};

// The end of the run, which was asked for while the archive kept it waiting.
struct EndOfWaiting {
  std::string cause;
};

}  // namespace need

using Need = std::variant<need::TransactionStart, need::RowPage, need::OlderValues, need::SkippedTables,
                          need::MovedFiles, need::SoundWal, need::NewTimeline, need::EndOfWaiting>;

// Holds the first need of a scan until the stages have returned.
class NeedSlot {
 public:
  explicit NeedSlot(std::function<bool(const Need&)> can_meet) : can_meet_(std::move(can_meet)) {}

  // Returns whether the caller is to wind up. If not, no WAL can help, and it declares what it lacks.
  bool raise(Need need) {
    if (!need_ && can_meet_(need)) need_ = std::move(need);
    return is_raised();
  }
  bool is_raised() const { return need_.has_value(); }
  std::optional<Need> take() { return std::exchange(need_, std::nullopt); }

 private:
  std::function<bool(const Need&)> can_meet_;
  std::optional<Need> need_;
};

}  // namespace walsift
