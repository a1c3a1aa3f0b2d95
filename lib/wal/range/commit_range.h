// A range as a user asks for it.
#pragma once

#include <optional>

#include "pg/ids.h"

namespace walsift {

// Whole transactions by the LSN of their commit: `start` is included, `end` is not.
struct CommitRange {
  std::optional<Lsn> start, end;
  std::optional<Timestamp> since, until;  // each stands for the first commit at or after that time
  std::optional<Timeline> timeline;
};

}  // namespace walsift
