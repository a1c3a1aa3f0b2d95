// Strings as JSON text.
#pragma once

#include <string>
#include <string_view>

#include "base/buffer.h"

namespace walsift {

inline bool starts_with_c1(std::string_view utf8) {
  return utf8.size() >= 2 && utf8[0] == '\xC2' && (utf8[1] & 0xE0) == 0x80;
}
bool has_c1(std::string_view utf8);

// The C1 controls, U+0080 to U+009F, are commands to a terminal. PostgreSQL's JSON leaves them as they are.
enum class C1Controls : bool { kEscaped, kKept };

// Appends `text` in quotes, with the escapes that PostgreSQL's JSON functions use. The result is always
// valid JSON: a byte that is not UTF-8, as a file's name may hold, becomes U+FFFD. So check data first.
void append_json_string(Buffer& out, std::string_view text, C1Controls controls = C1Controls::kEscaped);

// For JSON that a library has made.
std::string with_c1_escaped(std::string_view json);

}  // namespace walsift
