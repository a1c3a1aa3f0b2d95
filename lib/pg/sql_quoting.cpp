#include "pg/sql_quoting.h"

#include <algorithm>

#include "base/digits.h"
#include "base/json_text.h"

namespace walsift {
namespace {

bool is_control(char c) { return static_cast<std::uint8_t>(c) < ' ' || c == 0x7F; }

// With a `control_escape`, backslashes are doubled.
void append_quoted(Buffer& out, std::string_view text, char quote, std::string_view control_escape,
                   std::string_view c1_escape) {
  out.append(quote);
  for (; !text.empty(); text.remove_prefix(1)) {
    const bool is_c1 = starts_with_c1(text);
    if (is_c1) text.remove_prefix(1);
    const char c = text.front();
    if (is_c1 || is_control(c)) {
      out.append(is_c1 ? c1_escape : control_escape);
      append_hex(out, to_bytes(text).first(1));
      continue;
    }
    if (c == quote || (c == '\\' && !control_escape.empty())) out.append(c);
    out.append(c);
  }
  out.append(quote);
}

}  // namespace

void append_sql_name(Buffer& out, std::string_view name) {
  const bool escaped = std::ranges::any_of(name, is_control) || has_c1(name);
  if (escaped) out.append("U&");
  append_quoted(out, name, '"', escaped ? "\\00" : "", "\\00");
}

// The E form reads the same whatever standard_conforming_strings says.
void append_sql_string(Buffer& out, std::string_view text) {
  const bool escaped =
      std::ranges::any_of(text, [](char c) { return is_control(c) || c == '\\'; }) || has_c1(text);
  if (escaped) out.append('E');
  append_quoted(out, text, '\'', escaped ? "\\x" : "", "\\u00");
}

}  // namespace walsift
