#include "rows/source/snapshot_source.h"

#include <filesystem>

#include "base/option_names.h"

namespace walsift {

Snapshot load_snapshot(const SourceOptions& source) {
  return source.dsn.empty() ? read_snapshot(source.snapshot_path)
                            : query_snapshot(source.dsn, source.database);
}

bool can_reload_snapshot(const SourceOptions& source) {
  return source.has_snapshot() && !std::filesystem::is_fifo(source.snapshot_path);
}

OutsideClock snapshot_clock(const SourceOptions& source, const WalSource& wal) {
  return [&source, &wal](Lsn wal_end) -> std::optional<Timestamp> {
    if (!can_reload_snapshot(source)) return std::nullopt;
    const Snapshot snapshot = load_snapshot(source);
    const CatalogMoment& moment = snapshot.moment;
    const std::uint64_t header = wal_end.value % kBlockSize == 0 ? kLongPageHeaderSize : 0;
    const Lsn last_byte{moment.latest.value - 1};
    const bool is_reached = snapshot.catalog.system_id == wal.archive.identity().system_id &&
                            moment.latest <= wal_end + header &&
                            wal.lineage.timeline_at(last_byte) == moment.timeline;
    return is_reached ? moment.time : std::nullopt;
  };
}

TimeRules time_rules(const DecodeOptions& options, const WalSource& wal) {
  return {snapshot_clock(options.source, wal), options.follow};
}

std::string snapshot_origin(const SourceOptions& source) {
  return source.dsn.empty() ? source.snapshot_path : worded("<dsn>");
}

}  // namespace walsift
