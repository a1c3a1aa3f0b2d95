#include "redo/backup/lost_control.h"

#include <fmt/core.h>

#include <array>
#include <charconv>

#include "pg/page/page_checksum.h"
#include "redo/backup/losses.h"
#include "storage/backup/configuration.h"

namespace walsift {
namespace {

constexpr std::uint32_t kUsualBlocksPerFile = 131072;

// A checksum is hardly right by chance.
bool shows_page_checksums(const Backup& files) {
  bool found = false;
  for (const char* name : {"global/1260", "global/1262", "base/1/1249", "base/1/1259"}) {
    damage_from([&] {
      std::array<std::uint8_t, kBlockSize> page{};
      found |= files.open(name).read_at(0, page) == kBlockSize &&
               load<std::uint16_t>(&page[8]) == page_checksum(page, 0);
    });
  }
  return found;
}

// It is needed only for the names of tablespaces' folders, and those have it.
std::uint32_t catalog_version_in(const Backup& files, const Major& major) {
  const std::string prefix = fmt::format("/PG_{}_", major.number);
  std::uint32_t version = 0;
  for (const std::string& name : files.names()) {
    const std::size_t at = name.find(prefix);
    if (!name.starts_with("pg_tblspc/") || at == std::string::npos) continue;
    std::from_chars(name.data() + at + prefix.size(), name.data() + name.size(), version);
    break;
  }
  return version;
}

// Until it returns false, and past any damage.
void for_each_checkpoint(const WalSource& wal, Lsn start, const std::function<bool(const Record&)>& visit) {
  RecordReader reader(wal.archive, wal.control_options(start, kMaxLsn, {Rmgr::kXlog}), wal.pool);
  Record record;
  const auto take = [&](const Record& next) { return !is_checkpoint(xlog_op(next.info())) || visit(next); };
  while (true) {
    try {
      const auto chunk = reader.next();
      if (!chunk || !wal.visit_chunk(*chunk, record, take)) return;
    } catch (const WalError&) {
      if (!reader.skip_damage()) return;
    }
  }
}

}  // namespace

std::optional<ControlFile> rebuild_control_file(const Backup& files, const WalSource& wal,
                                                std::optional<Lsn> start) {
  // A standby has its primary's checkpoints in its WAL long before it has them in its files.
  const bool takes_first = start || files.read_editable("standby.signal");
  const Lsn begin = start.value_or(wal.archive.begin(wal.lineage));
  ControlFile control{.system_id = wal.archive.identity().system_id,
                      .state = ControlFile::State::kInProduction,
                      .block_size = kBlockSize,
                      .blocks_per_file = kUsualBlocksPerFile,
                      .segment_size = wal.archive.identity().segment_size};
  for_each_checkpoint(wal, begin, [&](const Record& record) {
    const Checkpoint checkpoint = parse_checkpoint(record);
    if (start ? checkpoint.redo != *start : checkpoint.redo < begin) return true;
    control.checkpoint = checkpoint;
    control.checkpoint_location = record.lsn();
    return !takes_first;
  });
  if (control.checkpoint_location == Lsn{}) return std::nullopt;
  const bool is_minimal = configured_value(files, "wal_level", "replica") == "minimal";
  control.wal_level =
      control.checkpoint.wal_level.value_or(is_minimal ? WalLevel::kMinimal : WalLevel::kReplica);
  control.catalog_version = catalog_version_in(files, wal.major());
  control.has_page_checksums = shows_page_checksums(files);
  return control;
}

}  // namespace walsift
