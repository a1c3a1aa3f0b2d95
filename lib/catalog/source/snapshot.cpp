#include "catalog/source/snapshot.h"

#include <algorithm>

#include "base/file.h"

namespace walsift {

std::optional<bool> CatalogMoment::reflects(FullXid xid, Lsn commit) const {
  if (commit >= latest) return false;
  if (!xids) return commit < earliest ? std::optional(true) : std::nullopt;
  return xid < xids->xmax && std::ranges::find(xids->running, xid) == xids->running.end();
}

Snapshot read_snapshot(const std::string& path) { return snapshot_from_json(read_file(path), path); }

}  // namespace walsift
