#include "pg/sql_quoting.h"

#include <algorithm>

#include "base/digits.h"

namespace walsift {
namespace {

// U+0080 to U+009F stay as they are: a server older than 13 takes an escape for them only if it is in UTF-8.
bool is_control(char c) { return static_cast<std::uint8_t>(c) < ' ' || c == 0x7F; }

// With a `control_escape`, backslashes are doubled.
void append_quoted(Buffer& out, std::string_view text, char quote, std::string_view control_escape) {
  out.append(quote);
  for (const char& c : text) {
    if (is_control(c)) {
      out.append(control_escape);
      append_hex(out, to_bytes(std::string_view(&c, 1)));
      continue;
    }
    if (c == quote || (c == '\\' && !control_escape.empty())) out.append(c);
    out.append(c);
  }
  out.append(quote);
}

}  // namespace

void append_sql_name(Buffer& out, std::string_view name) {
  const bool escaped = std::ranges::any_of(name, is_control);
  if (escaped) out.append("U&");
  append_quoted(out, name, '"', escaped ? "\\00" : "");
}

// The E form reads the same whatever standard_conforming_strings says.
void append_sql_string(Buffer& out, std::string_view text) {
  const bool escaped = std::ranges::any_of(text, [](char c) { return is_control(c) || c == '\\'; });
  if (escaped) out.append('E');
  append_quoted(out, text, '\'', escaped ? "\\x" : "");
}

}  // namespace walsift
