#include "catalog/cluster/later_database.h"

#include <algorithm>
#include <array>

#include "catalog/cluster/cluster_history.h"

namespace walsift {

std::optional<RolledCatalog> find_later_database(PageSource& backup, const WalSource& wal,
                                                 const std::string& name, Oid oid, Lsn lsn) {
  const std::unique_ptr<ClusterSource> source = cluster_in_backup(backup);
  WalIndex wal_index(wal, backup.backup().checkpoint().next_xid);
  ClusterHistory cluster(*source, wal, wal_index, lsn);
  ClusterHistory::Event naming{};
  std::size_t seen = 0;
  const auto is_found = [&] {
    for (; naming.database == nullptr && seen < cluster.events().size(); ++seen) {
      const ClusterHistory::Event& event = cluster.events()[seen];
      const DatabaseLife& life = *event.database;
      const bool is_meant =
          oid != Oid{} ? life.row.oid == oid : life.name_at(std::max(event.lsn, lsn)) == name;
      if (life.dropped >= lsn && is_meant) naming = event;
    }
    return naming.database != nullptr;
  };
  cluster.read_on(kMaxLsn, is_found);
  if (!is_found()) return std::nullopt;
  std::optional<RolledCatalog> rolled =
      std::move(cluster.catalogs_at(std::array{naming.database}, lsn).front());
  if (!rolled) {
    const Doubt doubt = naming.database->why_unknown(naming.lsn);
    throw Error(doubt.cause, doubt.remedy);
  }
  // What befell its name before it had it is of no account.
  rolled->named_at = naming.lsn;
  std::erase_if(rolled->database_events, [](const DatabaseWatch::Event& event) { return event.is_final(); });
  return rolled;
}

}  // namespace walsift
