// Counts of records and their bytes.
#pragma once

#include "pg/record/record.h"

namespace walsift {

// The part of a record's size that is page images, as stored.
inline std::uint32_t image_size(const Record& record) {
  std::size_t size = 0;
  for (const BlockRef& block : record.blocks()) size += block.image.stored.size();
  return static_cast<std::uint32_t>(size);
}

// Whether the record has the commonest shape, and is consistent: one block with no image, then short main
// data.
//   24   25      26            28     40      44    45
//   | id | flags | data length | file | block | 255 | main length | data, main data
// Telling so is much cheaper than decoding.
inline bool is_one_plain_block(RawRecord record) {
  constexpr std::size_t kHeaders = 46;
  constexpr std::uint8_t kHasData = 0x20;
  constexpr std::uint8_t kWillInit = 0x40;
  if (record.size() < kHeaders) return false;
  const std::uint8_t* const bytes = record.data;
  const std::size_t data_size = load<std::uint16_t>(bytes + 26);
  return bytes[24] == 0 && (bytes[25] & ~kWillInit) == (data_size > 0 ? kHasData : 0) && bytes[44] == 255 &&
         record.size() == kHeaders + data_size + bytes[45];
}

struct Volume {
  std::uint64_t records = 0;
  std::uint64_t bytes = 0;  // including the images
  std::uint64_t image_bytes = 0;

  static Volume of(const Record& record) { return {1, record.raw().size(), image_size(record)}; }

  Volume& operator+=(const Volume& other) {
    records += other.records;
    bytes += other.bytes;
    image_bytes += other.image_bytes;
    return *this;
  }
  Volume& operator-=(const Volume& other) {
    records -= other.records;
    bytes -= other.bytes;
    image_bytes -= other.image_bytes;
    return *this;
  }
};

}  // namespace walsift
