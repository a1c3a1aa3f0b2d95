// The committed changes to one database's catalog over a stretch of WAL.
//
// It is read once (see catalog_scan.h) and never changes afterwards. A snapshot is rolled, files get their
// names and DDL is listed by going through it, and none of those reads WAL.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/spill_file.h"
#include "catalog/catalog.h"
#include "catalog/history/database_watch.h"
#include "wal/index/wal_index.h"

namespace walsift {

struct LoggedCatalogChange {
  Lsn lsn;
  CatalogChange change;
};

// One step from a version of the catalog to the next.
struct CatalogCommit {
  FullXid xid{};
  Lsn lsn;
  bool partial = false;  // it may have begun before the WAL that was read
  bool hidden = false;   // the WAL does not show all its changes, so `changes` is empty
  std::vector<Xid> subxids;
  std::vector<Oid> announced;  // if it is hidden: the objects that it may have changed
  std::vector<LoggedCatalogChange> changes;
};

// The commits, with their tuples as the WAL has them. They spill beyond `memory`.
class CatalogCommitLog {
 public:
  CatalogCommitLog(int major, std::size_t memory) : major_(major), memory_(memory) {}

  // A commit's changes follow it.
  void add_commit(const CatalogCommit& commit);
  void add_change(Lsn lsn, Oid catalog, Bytes before, Bytes after);

  // Those at or after `start`, in their order.
  void for_each(Lsn start, const std::function<void(const CatalogCommit&)>& visit) const;

 private:
  void for_each_in(Bytes block, Lsn start, const std::function<void(const CatalogCommit&)>& visit) const;

  int major_;
  std::size_t memory_;
  std::unique_ptr<SpillFile> spill_file_;
  std::vector<SpillFile::Extent> spilled_;  // each holds whole commits
  Buffer newest_;
};

struct CatalogHistory {
  // The first list of running transactions in the stretch.
  struct Running {
    Xid next_xid{};
    std::optional<Xid> unlisted_since;  // from this xid on, it may leave out subtransactions
    std::vector<Xid> xids;
  };

  CatalogCommitLog commits;
  StartPoint start;
  Lsn end;
  std::optional<WalError> damage;  // if that is what ended it
  std::optional<Running> running;
  std::optional<Xid> created_by;  // the CREATE DATABASE, if it is in the stretch
  std::optional<Xid> newest_xid;  // of the ends that were read, which include every change to pg_database
  std::vector<std::pair<Lsn, LocalFile>> created_files;
  std::vector<DatabaseWatch::Event> database_events;  // only if it was read for this database alone
};

}  // namespace walsift
