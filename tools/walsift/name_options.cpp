#include "name_options.h"

#include <fmt/core.h>

#include <cstdio>

#include "base/terminal.h"

namespace walsift {

RelationNames read_relation_names(const std::string& snapshot_path, const Archive& archive,
                                  const RangeOptions& range, ThreadPool& pool) {
  constexpr std::size_t kMemory = std::size_t{512} << 20;
  Snapshot snapshot = read_snapshot(snapshot_path);
  check_same_cluster(snapshot.catalog, snapshot_path, archive);
  // The way to the snapshot may lead through earlier timelines than the range does.
  const WalSource wal{archive, archive.lineage(range.lineage.tip()), pool, kMemory};
  RelationNames names(std::move(snapshot), wal, range.start, range.end);
  if (const std::optional<Doubt>& doubt = names.doubt()) {
    fmt::print(stderr, "walsift: some files may go without names: {}\nhint: {}\n", printable(doubt->cause),
               printable(doubt->remedy));
  }
  return names;
}

}  // namespace walsift
