// Unsigned numbers of seven bits a byte, the lowest first; a set top bit says that more follow (LEB128).
#pragma once

#include <string>

#include "base/cursor.h"
#include "base/error.h"

namespace walsift {

inline std::uint64_t read_varint(ByteCursor& in, const char* field) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const auto byte = in.read<std::uint8_t>(field);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  throw Error(std::string(field) + " has a number that never ends");
}

}  // namespace walsift
