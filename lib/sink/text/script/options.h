// What a repair script is asked to do.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "pg/ids.h"

namespace walsift {

enum class OnConflict : std::uint8_t { kFail, kSkip, kOverwrite };
inline constexpr std::array<std::string_view, 3> kOnConflictNames{"fail", "skip", "overwrite"};

struct ScriptOptions {
  bool undo = false;
  OnConflict on_conflict = OnConflict::kFail;
};

// Where a database has the source's history up to `lsn`, its rows whose xmin is before `xid` are older than
// the script's changes. One that forked off earlier has given such xids to work of its own.
struct Horizon {
  Timeline timeline = 0;  // of the last byte before `lsn`
  Lsn lsn;
  std::optional<Xid> xid;
};

struct ChangeCounts {
  std::uint64_t inserted = 0, updated = 0, deleted = 0, truncated = 0;
  std::uint64_t narrowed = 0;  // updates of which a column list leaves out a part

  ChangeCounts& operator+=(const ChangeCounts& other);
  bool empty() const { return inserted + updated + deleted + truncated + narrowed == 0; }
  std::string text() const;  // "3 inserted, 1,200 deleted"
};

using CountsByTable = std::map<std::string, ChangeCounts>;

}  // namespace walsift
