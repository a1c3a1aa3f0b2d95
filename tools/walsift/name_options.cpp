#include "name_options.h"

#include <fmt/core.h>

#include <cstdio>

#include "backup_options.h"
#include "base/terminal.h"
#include "decode_options.h"
#include "rows/source/backup_choice.h"

namespace walsift {

void add_name_options(Command& command, SourceOptions& source, DatabaseChoice& databases) {
  add_snapshot_options(command, source, "Name tables, from this snapshot");
  add_backup_options(command, source.backups, "Name tables, from this base backup");
  add_database_option(command, source, databases,
                      "Name tables only in this database, or those like 'tenant_*'; may be repeated");
}

DatabaseChoice databases_to_name(const SourceOptions& source, const DatabaseChoice& chosen) {
  return chosen.patterns().empty() && !source.has_snapshot() ? DatabaseChoice::by_default() : chosen;
}

WalSource wal_source(const Archive& archive, std::optional<Timeline> timeline, ThreadPool& pool) {
  return {archive, archive.lineage(timeline), pool, DecodeOptions{}.memory};
}

void warn_of_range(const CommitRange& range, const Archive& archive) {
  const Lineage lineage = archive.lineage(range.timeline);
  const Lsn begin = archive.begin(lineage), end = archive.end(lineage);
  const auto is_outside = [&](std::optional<Lsn> lsn) {
    return lsn && (*lsn < begin || *lsn > end + kLongPageHeaderSize);
  };
  if (!is_outside(range.start) && !is_outside(range.end)) return;
  fmt::print(stderr, "walsift: the archive holds only the WAL from {} to {}, which is not all of the range\n",
             begin.text(), end.text());
}

void warn_of_doubt(const RelationNames& names) {
  for (const UsageError& error : names.unmatched_databases())
    print_warning(fmt::format("{}. {}", error.cause(), error.remedy()));
  if (const std::optional<Doubt> doubt = names.doubt()) {
    fmt::print(stderr, "walsift: some files went without names: {}\nhint: {}\n", printable(doubt->cause),
               printable(doubt->remedy));
  }
}

void check_end_of_wal(const CommitRange& range, const RelationNames* names, const WalSource& wal) {
  if (range.until || range.end.value_or(kMaxLsn) <= wal.archive.end(wal.lineage) + kLongPageHeaderSize)
    return;
  const Landmarks landmarks = names != nullptr ? names->landmarks() : Landmarks{};
  if (const auto early = find_early_end(landmarks, range.timeline, wal)) throw Error(*early);
  if (const auto warning = unfinished_segment_warning(landmarks, wal)) print_warning(*warning);
}

std::optional<RelationNames> read_relation_names(const SourceOptions& source, const DatabaseChoice& databases,
                                                 const Archive& archive, const RangeOptions& range,
                                                 ThreadPool& pool) {
  if (!has_source(source, archive)) return std::nullopt;
  const WalSource wal = wal_source(archive, range.lineage.tip(), pool);
  return RelationNames(source, databases, wal, range.start, range.end);
}

}  // namespace walsift
