#include "rows/source/landmark.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "pg/control_file.h"
#include "storage/io/tar.h"

namespace walsift {
namespace {

// pg_basebackup puts it first.
std::optional<std::string> label_in_tar(const std::string& path) {
  TarReader tar(path);
  const std::optional<TarMember> first = tar.next();
  if (!first || first->name != "backup_label") return std::nullopt;
  std::array<std::uint8_t, 4096> bytes{};
  return std::string(as_text({bytes.data(), tar.read(bytes)}));
}

std::optional<std::string> find_backup_label(const std::filesystem::path& path) {
  std::error_code gone;
  if (is_regular_file(path, gone)) return label_in_tar(path);
  if (exists(path / "backup_label", gone)) return read_file(path / "backup_label");
  for (const auto& entry : std::filesystem::directory_iterator(path, gone)) {
    if (entry.path().filename().native().starts_with("base.tar")) return label_in_tar(entry.path());
  }
  return std::nullopt;
}

// The first byte that the WAL lacks. The last file may hold less than a segment.
Lsn first_lacking_byte(const WalSource& wal) {
  const Lsn end = wal.archive.end(wal.lineage);
  const Lsn last{end.value - wal.archive.identity().segment_size};
  RecordReader reader(wal.archive, wal.read_options(last, kMaxLsn, {}), wal.pool);
  try {
    reader.next();
  } catch (const WalError& damage) {
    return damage.lsn;
  }
  return reader.end_of_wal() ? reader.end_of_wal()->lsn : end;
}

}  // namespace

std::optional<Landmark> peek_backup_start(const std::string& path) {
  const std::optional<std::string> text = find_backup_label(path);
  if (!text) return std::nullopt;
  const BackupLabel label = parse_backup_label(*text);
  return Landmark{"the base backup", label.timeline, label.start};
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
                   fmt::format("Add {} and that timeline's segments, or pass --timeline {}.",
                               history_file_name(mark.timeline), wal.lineage.tip()));
    }
    const std::uint64_t slack = mark.is_live ? size : 0;
    if (mark.lsn.value <= slack) continue;
    const Lsn last_byte{mark.lsn.value - 1};
    const Lsn finished = round_down(Lsn{last_byte.value - slack}, size);
    const bool is_on_lineage = wal.lineage.timeline_at(last_byte) == mark.timeline ||
                               wal.lineage.timeline_at(mark.lsn) == mark.timeline;
    if (!is_on_lineage || finished < wal.archive.end(wal.lineage)) continue;
    const Lsn lacking = first_lacking_byte(wal);
    if (lacking >= finished) continue;
    const std::string first = wal.segment_name(lacking), last = wal.segment_name(Lsn{finished.value - 1});
    return Error(
        place_text(first, lacking),
        fmt::format("the WAL ends here, but {} shows that the server wrote on to {}", mark.witness,
                    mark.lsn.text()),
        fmt::format(
            "Add {}; if archiving lags, name the server's data directory as a further ARCHIVE. To read "
            "only what is here, end the range with --end or --until.",
            first == last ? "this segment" : fmt::format("the segments from this one to {}", last)));
  }
  return std::nullopt;
}

}  // namespace walsift
