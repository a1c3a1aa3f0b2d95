// Reads what a snapshot file says of its server, and none of its catalogs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pg/ids.h"

namespace walsift {

struct SnapshotHead {
  std::uint64_t system_id = 0;
  Timeline timeline = 0;
  Lsn latest;  // as in CatalogMoment
};

// Nothing if the file is no snapshot. `read_snapshot` then says why.
std::optional<SnapshotHead> read_snapshot_head(const std::string& path);

}  // namespace walsift
