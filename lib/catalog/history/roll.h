// Moves a catalog from the moment at which it was taken to any other, by the history in between.
#pragma once

#include <map>
#include <optional>

#include "catalog/history/database_watch.h"
#include "catalog/source/snapshot.h"
#include "wal/index/wal_index.h"

namespace walsift {

// Why some of a catalog may be wrong, as the end of a sentence, and what would settle it.
struct Doubt {
  std::string cause;
  std::string remedy;
};

struct RolledCatalog {
  Catalog catalog;
  // If set, the rows that it touches are marked `unproven`, and tables may be absent that existed.
  std::optional<Doubt> doubt;
  Lsn doubt_ends = kMaxLsn;      // once the catalog has followed the WAL up to here
  bool wholly_unproven = false;  // it touches every table
  // Later commits whose changes could not be undone. Their relations are unproven until then.
  std::map<Lsn, std::vector<Oid>> kept_commits;
  Lsn named_at;  // the moment at which the database had the catalog's name
  std::vector<DatabaseWatch::Event> database_events;  // from then up to the target
};

// Throws unless the catalog is of the cluster that wrote the archive.
void check_same_cluster(const Catalog& catalog, const std::string& path, const Archive& archive);

// Moves a snapshot forwards or backwards, so that it reflects just the commits before `target`. `redo` is
// a redo point that the caller knows: a search finds only those whose checkpoints are over, and so starts
// further back.
RolledCatalog roll_catalog(Snapshot snapshot, const WalSource& wal, Lsn target,
                           std::optional<StartPoint> redo = {});
// The same for the snapshots of several databases, in one pass over the WAL.
std::vector<RolledCatalog> roll_catalogs(std::vector<Snapshot> snapshots, const WalSource& wal, Lsn target,
                                         std::optional<StartPoint> redo = {});

// For a transaction with hidden catalog changes.
Doubt hidden_change_doubt(Xid xid, Lsn commit, bool partial);

}  // namespace walsift
