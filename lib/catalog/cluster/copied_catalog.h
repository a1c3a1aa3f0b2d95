// Reads the catalog of a new database out of the page images that CREATE DATABASE has logged.
#pragma once

#include <functional>
#include <optional>

#include "catalog/cluster/cluster_history.h"

namespace walsift {

// `for_each_chunk` gives the records of the copy, as often as it is called. Nothing if the source cannot tell
// which of the rows are alive.
std::optional<Catalog> read_copied_catalog(
    const BackupDatabase& database, const WalSource& wal, ClusterSource& source,
    const std::function<void(const ClusterHistory::ChunkVisitor&)>& for_each_chunk);

}  // namespace walsift
