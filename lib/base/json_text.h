#pragma once

#include <string_view>

#include "base/buffer.h"

namespace walsift {

// Appends `text` in quotes, with the escapes that PostgreSQL's JSON functions use. The result is always
// valid JSON: a byte that is not UTF-8, as a file's name may hold, becomes U+FFFD. So check data first.
void append_json_string(Buffer& out, std::string_view text);

}  // namespace walsift
