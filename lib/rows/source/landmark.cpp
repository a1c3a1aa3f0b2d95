#include "rows/source/landmark.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/option_names.h"
#include "storage/backup/named_backups.h"
#include "wal/slice.h"

namespace walsift {
namespace {

struct WalEnd {
  Lsn lsn;  // of the first byte that the WAL lacks
  bool is_damage = false;
};

// The last file may hold less than a segment.
WalEnd find_wal_end(const WalSource& wal) {
  const Lsn end = wal.archive.end(wal.lineage);
  const Lsn last{end.value - wal.archive.identity().segment_size};
  RecordReader reader(wal.archive, wal.control_options(last, kMaxLsn, {}), wal.pool);
  try {
    reader.next();
  } catch (const WalError& damage) {
    return {damage.lsn, true};
  }
  return {reader.end_of_wal() ? reader.end_of_wal()->lsn : end};
}

}  // namespace

std::optional<Landmark> peek_backup_start(const std::string& path) {
  const std::optional<BackupLabel> label = peek_backup_label(path, {});
  if (!label) return std::nullopt;
  return Landmark{"the base backup", label->timeline, label->start};
}

std::optional<Error> find_early_end(Landmarks landmarks, std::optional<Timeline> timeline,
                                    const WalSource& wal) {
  const std::uint32_t size = wal.archive.identity().segment_size;
  if (const Lineage::Branch& last = wal.lineage.branches.back(); last.begin != Lsn{}) {
    landmarks.push_back({history_file_name(last.timeline), last.timeline, last.begin});
  }
  for (const Landmark& mark : landmarks) {
    if (!timeline && mark.timeline > wal.lineage.tip()) {
      return Error(fmt::format("the archive ends on timeline {}, but {} is of timeline {}", wal.lineage.tip(),
                               mark.witness, mark.timeline),
                   worded("Add {} and that timeline's segments, or pass <timeline> {}.",
                          history_file_name(mark.timeline), wal.lineage.tip()));
    }
    const std::uint64_t slack = mark.is_live ? size : 0;
    if (mark.lsn.value <= slack) continue;
    const Lsn finished = round_down(Lsn{mark.lsn.value - 1 - slack}, size);
    if (!wal.lineage.passes(mark.timeline, mark.lsn) || finished < wal.archive.end(wal.lineage)) continue;
    const Lsn lacking = find_wal_end(wal).lsn;
    if (lacking >= finished) continue;
    const std::string first = wal.segment_name(lacking), last = wal.segment_name(Lsn{finished.value - 1});
    return Error(
        place_text(first, lacking),
        fmt::format("the WAL ends here, but {} shows that the server wrote on to {}", mark.witness,
                    mark.lsn.text()),
        worded("Add {}; if archiving lags, name the server's data directory as a further ARCHIVE. To read "
               "only what is here, end the range with <end> or <until>.",
               first == last ? "this segment" : fmt::format("the segments from this one to {}", last)));
  }
  return std::nullopt;
}

std::optional<std::string> unfinished_segment_warning(const Landmarks& landmarks, const WalSource& wal,
                                                      Lsn read_to) {
  const Lsn last_segment{wal.archive.end(wal.lineage).value - wal.archive.identity().segment_size};
  for (const Landmark& mark : landmarks) {
    if (mark.lsn <= std::max(read_to, last_segment) || !wal.lineage.passes(mark.timeline, mark.lsn)) continue;
    const auto [lacking, is_damage] = find_wal_end(wal);
    if (is_damage || LineageView{wal.archive, wal.lineage}.record_start(lacking) >= mark.lsn) continue;
    const SegmentFiles files = wal.archive.find_segment(wal.lineage, lacking);
    if (files.limit != kMaxLsn || std::ranges::all_of(files.copies, &WalFile::may_grow)) continue;
    return fmt::format(
        "the WAL ends at {} in {}, but {} shows that the server wrote on to {}. That is right for a copy "
        "from pg_wal. In an archive, replace the file with the finished segment.",
        lacking.text(), wal.segment_name(lacking), mark.witness, mark.lsn.text());
  }
  return std::nullopt;
}

}  // namespace walsift
