#pragma once

#include <cstddef>
#include <string_view>

namespace walsift {

bool is_ascii(std::string_view text);
bool is_valid_utf8(std::string_view text);

// The size of the character that non-empty `text` starts with, or 0 if it is not well-formed UTF-8.
std::size_t utf8_character_size(std::string_view text);

}  // namespace walsift
