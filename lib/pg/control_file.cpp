#include "pg/control_file.h"

#include <fmt/core.h>

#include <charconv>
#include <ranges>

#include "base/ascii.h"
#include "base/crc32c.h"
#include "base/cursor.h"
#include "base/error.h"
#include "base/utf8.h"
#include "pg/version/file_layout.h"

namespace walsift {
namespace {

constexpr const char* kReplaceFile = "Put a good copy of the file in its place, or use another backup.";

template <class T>
T leading_number(std::string_view text) {
  T number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

}  // namespace

const Major& parse_version_file(std::string_view text) {
  if (const Major* const major = find_major(leading_number<int>(text))) return *major;
  throw Error(fmt::format("it is of PostgreSQL {}, and this walsift knows {} to {}", trim(text.substr(0, 8)),
                          supported_majors().front().number, supported_majors().back().number));
}

ControlFile parse_control_file(Bytes bytes, const Major& major) {
  const ControlLayout& at = file_layout(major).control;
  const std::size_t crc_offset = at.crc;
  if (bytes.size() < crc_offset + 4 ||
      load<std::uint32_t>(&bytes[crc_offset]) != crc32c(bytes.first(crc_offset))) {
    throw Error(fmt::format("it is damaged, or not a control file of PostgreSQL {}", major.number),
                kReplaceFile);
  }
  const auto word = [bytes](std::size_t offset) { return load<std::uint32_t>(&bytes[offset]); };
  return {.system_id = load<std::uint64_t>(bytes.data()),
          .catalog_version = word(12),
          .state = ControlFile::State{word(16)},
          .checkpoint_location = load<Lsn>(&bytes[32]),
          .checkpoint = parse_checkpoint(bytes.subspan(40), major),
          .min_recovery_point = load<Lsn>(&bytes[at.min_recovery_point]),
          .min_recovery_timeline = word(at.min_recovery_point + sizeof(Lsn)),
          .wal_level = load<WalLevel>(&bytes[at.wal_level]),
          .block_size = word(at.block_size),
          .blocks_per_file = word(at.block_size + sizeof(std::uint32_t)),
          .segment_size = word(at.segment_size),
          .has_page_checksums = word(at.checksum_version) != 0};
}

std::optional<std::string_view> label_field(std::string_view text, std::string_view name) {
  for (const auto part : std::views::split(without_byte_order_mark(text), '\n')) {
    std::string_view line(part.begin(), part.end());
    if (consume(line, name)) return trim(line);
  }
  return std::nullopt;
}

BackupLabel parse_backup_label(std::string_view text) {
  const std::string_view location = label_field(text, "START WAL LOCATION:").value_or("");
  const std::optional<Lsn> start = parse_lsn(location.substr(0, location.find(' ')));
  const auto timeline = leading_number<Timeline>(label_field(text, "START TIMELINE:").value_or(""));
  if (!start || timeline == 0)
    throw Error("it lacks a valid START WAL LOCATION or START TIMELINE", kReplaceFile);
  const std::optional<std::string_view> parent = label_field(text, "INCREMENTAL FROM LSN:");
  return {
      .start = *start,
      .timeline = timeline,
      .from_standby = label_field(text, "BACKUP FROM:") == "standby",
      .incremental = parent.has_value(),
      .parent_start = parse_lsn(parent.value_or("")).value_or(Lsn{}),
      .parent_timeline = leading_number<Timeline>(label_field(text, "INCREMENTAL FROM TLI:").value_or(""))};
}

}  // namespace walsift
