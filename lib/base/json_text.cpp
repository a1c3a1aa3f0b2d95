#include "base/json_text.h"

#include <algorithm>

#include "base/digits.h"
#include "base/plain_json.h"
#include "base/utf8.h"

namespace walsift {
namespace {

bool is_printable_ascii(char c) { return static_cast<std::int8_t>(c) >= ' '; }
bool needs_backslash(char c) { return c == '"' || c == '\\'; }

[[gnu::always_inline]] inline std::uint32_t special_bytes(const char* text) {
  return special_json_bytes(load<TextBlock>(reinterpret_cast<const std::uint8_t*>(text)));
}

// Copies text, and escapes quotes and backslashes, up to the first byte that needs more care. `to` has room
// for twice the text and a block.
[[gnu::always_inline]] inline char* copy_usual_bytes(std::string_view& text, char* to) {
  constexpr std::size_t kSize = sizeof(TextBlock);
  const char* from = text.data();
  const char* const end = from + text.size();
  while (static_cast<std::size_t>(end - from) >= kSize) {
    const char* const block = from;
    std::uint32_t special = special_bytes(block);
    if (special != 0 && static_cast<std::size_t>(end - from) < 2 * kSize) break;
    for (; special != 0; special &= special - 1) {
      const char* const found = block + std::countr_zero(special);
      std::memcpy(to, from, kSize);
      to += found - std::exchange(from, found);
      if (!needs_backslash(*found)) {
        text = {from, end};
        return to;
      }
      *to++ = '\\';
    }
    std::memcpy(to, from, kSize);
    to += block + kSize - std::exchange(from, block + kSize);
  }
  if (static_cast<std::size_t>(end - from) < kSize && text.size() >= kSize &&
      special_bytes(end - kSize) == 0) {
    to += end - std::exchange(from, end);
    std::memcpy(to - kSize, end - kSize, kSize);  // partly over what is there already
  }
  for (; from != end && is_printable_ascii(*from); *to++ = *from++) {
    if (needs_backslash(*from)) *to++ = '\\';
  }
  text = {from, end};
  return to;
}

char short_escape(char c) {
  switch (c) {
    case '\b': return 'b';
    case '\f': return 'f';
    case '\n': return 'n';
    case '\r': return 'r';
    case '\t': return 't';
    default: return 0;
  }
}

// Returns the count of bytes that it has dealt with.
std::size_t append_special(Buffer& out, std::string_view text, C1Controls controls) {
  if (const char letter = short_escape(text[0])) {
    out.append_raw(std::array{'\\', letter});
    return 1;
  }
  const std::size_t size = utf8_character_size(text);
  if (size == 1 || (controls == C1Controls::kEscaped && starts_with_c1(text))) {
    out.append("\\u00");
    append_hex(out, to_bytes(text).subspan(size - 1, 1));
  } else {
    out.append(size == 0 ? "\xEF\xBF\xBD" : text.substr(0, size));
  }
  return std::max<std::size_t>(size, 1);
}

}  // namespace

bool has_c1(std::string_view utf8) {
  for (std::size_t at = 0; (at = utf8.find('\xC2', at)) != std::string_view::npos; ++at) {
    if (starts_with_c1(utf8.substr(at))) return true;
  }
  return false;
}

std::string with_c1_escaped(std::string_view json) {
  if (!has_c1(json)) return std::string(json);
  Buffer out;
  while (!json.empty()) {
    const bool is_control = starts_with_c1(json);
    if (!is_control) out.append(json.front());
    json.remove_prefix(is_control ? append_special(out, json, C1Controls::kEscaped) : 1);
  }
  return std::string(out.text());
}

void append_json_string(Buffer& out, std::string_view text, C1Controls controls) {
  const auto prepare = [&] { return out.prepare_text(2 * text.size() + sizeof(TextBlock) + 2); };
  char* to = prepare();
  *to++ = '"';
  for (to = copy_usual_bytes(text, to); !text.empty(); to = copy_usual_bytes(text, prepare())) {
    out.advance_to(to);
    text.remove_prefix(append_special(out, text, controls));
  }
  *to++ = '"';
  out.advance_to(to);
}

}  // namespace walsift
