#pragma once

#include "inspect/explain/data_directory.h"
#include "inspect/explain/log_digest.h"
#include "inspect/findings.h"

namespace walsift {

struct Verdict {
  enum class Outcome : std::uint8_t { kHarmless, kProblem, kUndecided };

  Outcome outcome = Outcome::kProblem;
  std::string code, message, remedy;
  std::vector<std::string> commands;  // lines for psql, to be run as they stand
  std::optional<Lsn> lsn;
  Timeline timeline = 0;              // whose lineage it was held against
  std::optional<Finding> fault;       // the first that a server meets in the archive from there on
  bool has_rows = false;              // the archive has the conflicting transaction, which commits at `lsn`
  std::vector<std::string> messages;  // of the log, that it is about
  std::vector<std::string> also;      // other messages that nothing later got past
};

// All that is known of one server.
struct Case {
  const Archive& archive;
  std::optional<Trouble> trouble;
  Stops stops;
  std::optional<DataDirectory> server;
  std::optional<Timeline> timeline;  // the one that it should follow, if not the latest
  ThreadPool& pool;

  Timeline intended() const { return timeline.value_or(archive.timelines().back()); }
};

// For a standby or a recovery, with or without a trouble.
Verdict judge_recovery(const Case& known);
Verdict judge_lost_slot(const Case& known, const ReplicationSlot& slot);
Verdict judge_conflict(const Case& known, const Trouble& conflict);
// The verdict on the most telling stop, or else `by_wal`, which is one of the above.
Verdict judge_stops(const Case& known, const Verdict& by_wal);
bool is_archiver_failing(const Case& known);

}  // namespace walsift
