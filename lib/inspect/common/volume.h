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
