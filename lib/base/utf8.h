// Checking and measuring UTF-8.
#pragma once

#include <cstddef>
#include <string_view>

#include "base/bytes.h"

namespace walsift {

inline constexpr std::uint64_t kHighBits = 0x8080808080808080;

inline bool is_ascii(std::string_view text) {
  const Bytes bytes = to_bytes(text);
  std::uint64_t seen = 0;
  if (bytes.size() < 8) {
    for (const std::uint8_t byte : bytes) seen |= byte;
  } else {
    for (std::size_t i = 0; i + 8 < bytes.size(); i += 8) seen |= load<std::uint64_t>(&bytes[i]);
    seen |= load<std::uint64_t>(&bytes[bytes.size() - 8]);
  }
  return (seen & kHighBits) == 0;
}

bool is_valid_utf8(std::string_view text);

// The size of the character that non-empty `text` starts with, or 0 if it is not well-formed UTF-8.
std::size_t utf8_character_size(std::string_view text);

// Drops the mark that an editor may put before UTF-8. That of UTF-16 is an Error with no place.
std::string_view without_byte_order_mark(std::string_view text);

}  // namespace walsift
