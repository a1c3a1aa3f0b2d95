#include "catalog/source/snapshot.h"

#include <algorithm>

#include "base/file.h"

namespace walsift {

CatalogMoment::Sight CatalogMoment::sight(FullXid xid, Lsn commit) const {
  if (commit >= latest) return Sight::kUnseen;
  if (!xids) return commit < earliest ? Sight::kSeen : Sight::kEither;
  const bool seen = xid < xids->xmax && std::ranges::find(xids->running, xid) == xids->running.end();
  return seen ? Sight::kSeen : Sight::kUnseen;
}

Snapshot read_snapshot(const std::string& path) { return snapshot_from_json(read_file(path), path); }

}  // namespace walsift
