// Joins a run's sources and its choice of databases to the cluster's history.
#pragma once

#include <set>

#include "base/error.h"
#include "catalog/cluster/cluster_history.h"
#include "rows/cluster/database_choice.h"
#include "rows/source/sources.h"

namespace walsift {

// The backup, unless only the server's snapshots are within reach of the WAL at `start`. Throws a UsageError
// for a snapshot file, which has one database.
std::unique_ptr<ClusterSource> open_cluster(Sources& sources, const SourceOptions& options,
                                            WalIndex& wal_index, Lsn start);

// Whether the choice covers the database by its name at `lsn`, or by the one that the source knows.
bool is_chosen(const DatabaseLife& database, const DatabaseChoice& choice, Lsn lsn);

// For each name or pattern that none of the databases has ever matched.
std::vector<UsageError> unmatched_databases(const ClusterHistory& cluster, const DatabaseChoice& choice);
std::vector<UsageError> unmatched_databases(std::set<std::string> known, const DatabaseChoice& choice);

}  // namespace walsift
