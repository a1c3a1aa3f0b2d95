// Checking and measuring UTF-8.
#pragma once

#include <cstddef>
#include <string_view>

namespace walsift {

bool is_ascii(std::string_view text);
bool is_valid_utf8(std::string_view text);

// The size of the character that non-empty `text` starts with, or 0 if it is not well-formed UTF-8.
std::size_t utf8_character_size(std::string_view text);

// Drops the mark that an editor may put before UTF-8. That of UTF-16 is an Error with no place.
std::string_view without_byte_order_mark(std::string_view text);

}  // namespace walsift
