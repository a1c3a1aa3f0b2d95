// What a base backup or a running server tells of all the databases of a cluster.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "catalog/source/backup_catalog.h"
#include "pg/page/disk_page.h"
#include "pg/record/record.h"
#include "wal/index/wal_index.h"

namespace walsift {

class ClusterSource {
 public:
  virtual ~ClusterSource() = default;

  // Nothing if this database's catalog is out of reach.
  virtual std::optional<Snapshot> catalog_of(const BackupDatabase& database) = 0;
  // Whether a tuple that CREATE DATABASE has copied is a live row. No transaction is open in a template while
  // it is copied, so any later moment gives the same answer. Nothing if that cannot be told.
  virtual std::optional<bool> is_alive(DiskTuple tuple) = 0;
  // Sees the Transaction records from `latest` on, unless WAL is missing.
  virtual void take(const Record& /*record*/) {}
  virtual void note_missing_wal() {}

  // The last redo point up to `lsn`. A search would miss the backup's own, whose checkpoint comes after it.
  StartPoint redo_before(Lsn lsn, WalIndex& wal_index) const {
    return redo && redo->lsn == lsn ? *redo : wal_index.before(lsn);
  }

  std::vector<BackupDatabase> databases;  // as of `latest`
  Lsn earliest, latest;                   // it was taken between these
  std::optional<StartPoint> redo;         // of a backup: `earliest`, with its horizon
  std::map<Oid, std::string> roles;
  MoneyFormat money;  // of a database that has no setting of its own
};

std::unique_ptr<ClusterSource> cluster_in_backup(PageSource& pages);
// `moment` is that of any snapshot which was just taken from it.
std::unique_ptr<ClusterSource> cluster_on_server(const std::string& dsn, const CatalogMoment& moment);

}  // namespace walsift
