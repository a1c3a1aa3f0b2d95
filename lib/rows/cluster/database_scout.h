// The one reader of a run that keeps several databases apart, each with a position of its own. It goes ahead
// of them, feeds them their records, and sees databases come and go.
#pragma once

#include "redo/record_feed.h"
#include "rows/cluster/database_choice.h"
#include "rows/decode.h"

namespace walsift {

struct ScoutedDatabase {
  Oid oid{};
  std::string name;       // the latest, in UTF-8
  std::string chosen_as;  // the name by which it was chosen; empty if it never was
  Lsn since;              // just after it was made or got that name; 0 if that was before the first run
  Lsn dropped;            // the commit; 0 while it lives

  bool operator==(const ScoutedDatabase&) const = default;
  // Once chosen, it is followed through its renames.
  bool is_followed(const DatabaseChoice& choice) const {
    return !chosen_as.empty() && (choice.matches(chosen_as) || choice.matches(name));
  }
};

// All that a later run needs in order to go on.
struct ScoutedCluster {
  std::uint64_t system_id = 0;
  std::vector<ScoutedDatabase> databases;  // each keeps its place
  Lsn changed;            // they reflect the commits before this, and the WAL up to `restart`
  Lsn restart;            // a redo point; 0 before the first run
  Timeline timeline = 0;  // on which that lies

  bool operator==(const ScoutedCluster&) const = default;
};

struct ScoutListener {
  // At the start and after each change, before any database gets a later record.
  std::function<void(const ScoutedCluster&)> on_change;
  // Now and then, and again and again at the end of the WAL.
  std::function<void(Lsn read)> on_progress;
};

// Reads to the end of the range, or until `options.stop`, which must be set. Throws a UsageError if it has
// got to the end and no database was ever chosen.
void scout_databases(Archive& archive, const DecodeOptions& options, const DatabaseChoice& choice,
                     ThreadPool& pool, ScoutedCluster known, RecordFeed& feed, const ScoutListener& listener);

}  // namespace walsift
