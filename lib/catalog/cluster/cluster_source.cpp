#include "catalog/cluster/cluster_source.h"

#include <fmt/core.h>

#include <unordered_map>

#include "catalog/source/connection.h"
#include "redo/backup/page_source.h"

namespace walsift {
namespace {

// Catalog rows are hardly ever locked and changed at once, and a follower could not keep every multixact.
bool needs_multixact(DiskTuple tuple) {
  return tuple.has_deleter() && !tuple.hinted_deleted() && (tuple.infomask() & DiskTuple::kXmaxIsMulti) != 0;
}

class ClusterInBackup final : public ClusterSource {
 public:
  explicit ClusterInBackup(PageSource& pages) : pages_(pages), visibility_(pages.visibility()) {
    databases = read_databases(pages);
    earliest = pages.backup().start();
    latest = pages.position();
    redo = {earliest, pages.backup().checkpoint().next_xid};
    for (const BackupDatabase& database : databases) {
      if (database.info.name != "template0") continue;
      money = database.info.money;
      roles = database.info.roles;
    }
  }

  std::optional<Snapshot> catalog_of(const BackupDatabase& database) override {
    return read_catalog(pages_, database);
  }
  std::optional<bool> is_alive(DiskTuple tuple) override {
    if (lacks_commits_ || needs_multixact(tuple)) return std::nullopt;
    if (!judge_) judge_.emplace(visibility_);
    return judge_->is_alive(tuple);
  }
  void take(const Record& record) override {
    judge_.reset();
    visibility_.take(record);
  }
  void note_missing_wal() override { lacks_commits_ = true; }

 private:
  PageSource& pages_;
  Visibility visibility_;
  std::optional<Visibility::Reader> judge_;
  bool lacks_commits_ = false;
};

class ClusterOnServer final : public ClusterSource {
 public:
  ClusterOnServer(std::string dsn, const CatalogMoment& moment) : dsn_(std::move(dsn)) {
    earliest = latest = moment.latest;
    const QueryResult result = Connection(dsn_).query(
        "SELECT oid, dattablespace, datallowconn, datname, encoding FROM pg_catalog.pg_database ORDER BY "
        "oid");
    for (int i = 0; i < result.rows(); ++i) {
      databases.push_back({.oid = static_cast<Oid>(result.integer(i, 0)),
                           .tablespace = static_cast<Oid>(result.integer(i, 1)),
                           .takes_connections = result.text(i, 2) == "t",
                           .info = {std::string(result.text(i, 3)), static_cast<int>(result.integer(i, 4))}});
    }
  }

  // The name may have passed to another database since they were listed.
  std::optional<Snapshot> catalog_of(const BackupDatabase& database) override {
    if (!database.takes_connections) return std::nullopt;
    auto known = snapshots_.find(database.oid);
    if (known == snapshots_.end())
      known = snapshots_.emplace(database.oid, query_snapshot(dsn_, database.info.name)).first;
    const Snapshot& snapshot = known->second;
    if (snapshot.catalog.placement.database != database.oid) return std::nullopt;
    return snapshot;
  }

  std::optional<bool> is_alive(DiskTuple tuple) override {
    if (tuple.hinted_aborted() || tuple.hinted_deleted()) return false;
    if ((tuple.infomask() & DiskTuple::kXminCommitted) == 0) {
      if (const std::optional<bool> made = has_committed(tuple.xmin()); made != true) return made;
    }
    if (!tuple.has_deleter()) return true;
    if (needs_multixact(tuple)) return std::nullopt;
    const std::optional<bool> deleted = has_committed(tuple.xmax());
    return deleted ? std::optional(!*deleted) : std::nullopt;
  }

 private:
  // The server wants the xid with its epoch, which is that of the nearest one to its next xid.
  std::optional<bool> has_committed(Xid xid) {
    if (raw(xid) < 3) return xid != Xid{};
    const auto [fate, is_new] = fates_.try_emplace(xid);
    if (!is_new) return fate->second;
    Connection connection(dsn_);
    const auto next = static_cast<FullXid>(
        connection.query("SELECT pg_catalog.txid_snapshot_xmax(pg_catalog.txid_current_snapshot())")
            .integer(0, 0));
    if (widen(xid, next) >= next) return std::nullopt;
    const QueryResult status =
        connection.query(fmt::format("SELECT pg_catalog.txid_status({})", raw(widen(xid, next))));
    if (status.text(0, 0) == "committed" || status.text(0, 0) == "aborted")
      fate->second = status.text(0, 0) == "committed";
    return fate->second;
  }

  std::string dsn_;
  std::unordered_map<Oid, Snapshot> snapshots_;  // a follower waits for the WAL up to them
  std::unordered_map<Xid, std::optional<bool>> fates_;
};

}  // namespace

std::unique_ptr<ClusterSource> cluster_in_backup(PageSource& pages) {
  return std::make_unique<ClusterInBackup>(pages);
}

std::unique_ptr<ClusterSource> cluster_on_server(const std::string& dsn, const CatalogMoment& moment) {
  return std::make_unique<ClusterOnServer>(dsn, moment);
}

}  // namespace walsift
