// The PostgreSQL majors that can be read.
#pragma once

#include <cstdint>
#include <span>

namespace walsift {

// The meaning of the bits in a page image's bimg_info; 0 where a major lacks the method.
struct ImageFlags {
  std::uint8_t apply, pglz, lz4, zstd;
};

// What differs between PostgreSQL majors in the framing of WAL. The record layouts that differ are in
// rmgr/, and the catalog layouts in catalog/.
struct Major {
  int number;
  std::uint16_t page_magic;
  ImageFlags image_flags;
};

std::span<const Major> supported_majors();
const Major* find_major(int number);
const Major* find_major_by_magic(std::uint16_t page_magic);

}  // namespace walsift
