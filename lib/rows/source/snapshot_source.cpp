#include "rows/source/snapshot_source.h"

#include <filesystem>

namespace walsift {

Snapshot load_snapshot(const SourceOptions& source) {
  return source.dsn.empty() ? read_snapshot(source.snapshot_path)
                            : query_snapshot(source.dsn, source.database);
}

bool can_reload_snapshot(const SourceOptions& source) {
  return source.has_snapshot() && !std::filesystem::is_fifo(source.snapshot_path);
}

std::string snapshot_origin(const SourceOptions& source) {
  return source.dsn.empty() ? source.snapshot_path : "--dsn";
}

}  // namespace walsift
