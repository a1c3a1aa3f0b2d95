// The names of WAL files.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pg/ids.h"

namespace walsift {

// The three 8-digit parts of a segment's name.
struct SegmentName {
  Timeline timeline = 0;
  std::uint32_t high = 0;   // the upper half of the LSN
  std::uint32_t index = 0;  // counts the segments within it

  static SegmentName holding(Timeline timeline, Lsn lsn, std::uint32_t segment_size) {
    return {timeline, static_cast<std::uint32_t>(lsn.value >> 32),
            static_cast<std::uint32_t>(lsn.value) / segment_size};
  }
  // Exactly 24 hexadecimal digits, of either case.
  static std::optional<SegmentName> parse(std::string_view text);

  auto operator<=>(const SegmentName&) const = default;
  bool fits(std::uint32_t segment_size) const { return index <= UINT32_MAX / segment_size; }
  Lsn begin(std::uint32_t segment_size) const {
    return {(std::uint64_t{high} << 32) + std::uint64_t{index} * segment_size};
  }
  std::string text() const;
};

enum class FileKind : std::uint8_t { kSegment, kPartialSegment, kHistory, kBackupHistory };

struct WalFileName {
  FileKind kind;
  SegmentName segment;  // of a history file, only the timeline

  bool is_segment() const { return kind == FileKind::kSegment || kind == FileKind::kPartialSegment; }
};

// Understands the checksums and suffixes that archivers add. Nothing for any other file.
std::optional<WalFileName> parse_wal_file_name(std::string_view name);

std::string history_file_name(Timeline timeline);
bool is_hexadecimal(std::string_view text);
std::string_view base_name(std::string_view path);

}  // namespace walsift
