#include "rows/snapshot_source.h"

namespace walsift {

Snapshot load_snapshot(const SourceOptions& source) {
  return source.dsn.empty() ? read_snapshot(source.snapshot_path)
                            : query_snapshot(source.dsn, source.database);
}

std::string snapshot_origin(const SourceOptions& source) {
  return source.dsn.empty() ? source.snapshot_path : "--dsn";
}

}  // namespace walsift
