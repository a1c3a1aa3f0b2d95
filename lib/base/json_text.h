// Strings as JSON text.
#pragma once

#include <string_view>

#include "base/buffer.h"

namespace walsift {

// Appends `text` in quotes, with the escapes that PostgreSQL's JSON functions use. The result is always
// valid JSON: a byte that is not UTF-8, as a file's name may hold, becomes U+FFFD. So check data first.
void append_json_string(Buffer& out, std::string_view text);

// Copies `text` if it is ASCII that needs no escape, and says whether it is. It may read and write up to
// kPlainJsonSlack bytes beyond.
constexpr std::size_t kPlainJsonSlack = 16;
bool copy_plain_json(std::string_view text, char* to);

}  // namespace walsift
