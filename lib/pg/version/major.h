// The PostgreSQL majors that can be read.
#pragma once

#include <cstdint>
#include <span>

namespace walsift {

// The meaning of the bits in a page image's bimg_info; 0 where a major lacks the method.
struct ImageFlags {
  std::uint8_t apply, pglz, lz4, zstd;
};

// From this page magic on, the flag for an overwritten record has the bit of "removable for a backup", which
// is gone.
inline constexpr std::uint16_t kFirstMagicWithThreePageFlags = 0xD120;

// What differs between PostgreSQL majors in the framing of WAL. The other tables are beside this file.
struct Major {
  int number;
  std::uint16_t page_magic;
  ImageFlags image_flags;
};

std::span<const Major> supported_majors();
const Major* find_major(int number);
const Major* find_major_by_magic(std::uint16_t page_magic);
// The major whose betas wrote this magic, with layouts that its release withdrew; else 0.
int major_previewed_by(std::uint16_t page_magic);

}  // namespace walsift
