// The verdicts, and the evidence that they are drawn from.
#pragma once

#include "inspect/explain/data_directory.h"
#include "inspect/explain/log_digest.h"
#include "inspect/verify/findings.h"
#include "rows/decode.h"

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
struct Evidence {
  Archive& archive;
  std::optional<Trouble> trouble;
  Stops stops;
  std::vector<Failure> failures;
  bool streams = false;  // by its log
  std::optional<DataDirectory> server;
  std::optional<Timeline> timeline;  // the one that it should follow, if not the latest
  const SourceOptions& source;       // the publisher's catalog
  ThreadPool& pool;

  Timeline intended() const { return timeline.value_or(archive.timelines().back()); }
};

// For a standby or a recovery, with or without a trouble.
Verdict judge_recovery(const Evidence& known);
Verdict judge_lost_slot(const Evidence& known, const ReplicationSlot& slot);
// For the slot that keeps most WAL beyond the server's own needs, if that is much.
std::optional<Verdict> judge_held_wal(const Evidence& known);
// The verdict on the most telling stop, or else `by_wal`, which is one of the above.
Verdict judge_stops(const Evidence& known, const Verdict& by_wal);
bool is_archiver_failing(const Evidence& known);
Verdict judge_rewind(const Evidence& known, const Clue& failure);
Verdict judge_early_target(const Evidence& known, const Clue& refusal);

// Cheap, and so for ranking.
Verdict::Outcome outcome_of(const Failure& failure);
Verdict judge_failure(const Evidence& known, const Failure& failure);
// The kinds of failure whose last remedy is to pass over changes.
Verdict judge_conflict(const Evidence& known, const Failure& failure);
Verdict judge_publication(const Failure& failure);
Verdict judge_decoding(const Evidence& known, const Failure& failure);

// What to do about a slot or a connection that `message` complains of.
std::string streaming_remedy(std::string_view message, std::string_view connection);

}  // namespace walsift
