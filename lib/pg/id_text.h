// LSNs and files as text, written in place.
#pragma once

#include "base/digits.h"
#include "pg/ids.h"

namespace walsift {

// The room that the functions below need.
inline constexpr std::size_t kMaxLsnSize = 17;
inline constexpr std::size_t kMaxFileSize = 3 * kMaxIntegerSize;

inline char* write_lsn(char* to, Lsn lsn) {
  to = write_upper_hex(to, static_cast<std::uint32_t>(lsn.value >> 32));
  *to++ = '/';
  return write_upper_hex(to, static_cast<std::uint32_t>(lsn.value));
}

inline char* write_file(char* to, RelFile file) {
  to = write_integer(to, raw(file.tablespace));
  *to++ = '/';
  to = write_integer(to, raw(file.database));
  *to++ = '/';
  return write_integer(to, raw(file.number));
}

}  // namespace walsift
