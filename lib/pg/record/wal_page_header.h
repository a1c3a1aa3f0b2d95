// The headers of WAL pages and segments.
#pragma once

#include "base/bytes.h"
#include "pg/ids.h"
#include "pg/version/major.h"

namespace walsift {

inline constexpr std::size_t kWalPageSize = 8192;

// XLogPageHeaderData, which opens every page of WAL:
//   0       2       4          8         16          20    24
//   | magic | flags | timeline | address | remaining | pad |
struct WalPageHeader {
  static constexpr std::size_t kSize = 24;
  static constexpr std::uint16_t kContinuesRecord = 1, kLong = 2, kOverwritesRecord = 8;
  static constexpr std::uint16_t kAllFlags = 15;

  std::uint16_t magic, flags;
  Timeline timeline;
  Lsn address;
  std::uint32_t remaining;  // bytes that are left of the record which this page continues

  // The flags come as the constants above have them, whatever the major.
  static WalPageHeader parse(const std::uint8_t* bytes) {
    const auto magic = load<std::uint16_t>(bytes);
    auto flags = load<std::uint16_t>(bytes + 2);
    if (magic >= kFirstMagicWithThreePageFlags && flags > 3)
      flags = flags > 7 ? UINT16_MAX : static_cast<std::uint16_t>((flags & 3) | kOverwritesRecord);
    return {magic, flags, load<Timeline>(bytes + 4), Lsn{load<std::uint64_t>(bytes + 8)},
            load<std::uint32_t>(bytes + 16)};
  }
  bool has(std::uint16_t flag) const { return (flags & flag) != 0; }
  bool blank() const { return magic == 0 && flags == 0 && timeline == 0 && address.value == 0; }
};

// What XLogLongPageHeaderData adds on a segment's first page:
//   24          32             36          40
//   | system id | segment size | page size |
struct SegmentHeader {
  static constexpr std::size_t kSize = 16;

  std::uint64_t system_id;
  std::uint32_t segment_size, page_size;

  static SegmentHeader parse(const std::uint8_t* bytes) {
    return {load<std::uint64_t>(bytes), load<std::uint32_t>(bytes + 8), load<std::uint32_t>(bytes + 12)};
  }
};

constexpr bool is_segment_size(std::uint64_t size) {
  return std::has_single_bit(size) && size >= 1U << 20 && size <= 1U << 30;
}

// The start of the page or segment that holds `lsn`. `size` is a power of two.
constexpr Lsn round_down(Lsn lsn, std::uint64_t size) { return {lsn.value & ~(size - 1)}; }
constexpr Lsn round_up(Lsn lsn, std::uint64_t size) { return {align_up(lsn.value, size)}; }

}  // namespace walsift
