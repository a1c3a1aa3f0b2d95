#include "base/json_text.h"

#include <algorithm>

#include "base/digits.h"
#include "base/utf8.h"

namespace walsift {
namespace {

// Signed, so that one comparison finds both control characters and bytes outside ASCII.
using Block = std::int8_t __attribute__((vector_size(16)));

bool is_plain(char c) { return static_cast<std::int8_t>(c) >= ' ' && c != '"' && c != '\\'; }

std::size_t plain_bytes_in_block(const char* text) {
  const auto block = load<Block>(reinterpret_cast<const std::uint8_t*>(text));
  const auto special =
      std::bit_cast<std::array<std::uint64_t, 2>>((block < ' ') | (block == '"') | (block == '\\'));
  if ((special[0] | special[1]) == 0) return sizeof(Block);
  return static_cast<std::size_t>(special[0] != 0 ? std::countr_zero(special[0]) / 8
                                                  : 8 + std::countr_zero(special[1]) / 8);
}

// Returns the count of leading bytes that need no escape. `to` has room for all of `text`.
std::size_t copy_plain_bytes(std::string_view text, char* to) {
  std::size_t done = 0;
  while (text.size() - done >= sizeof(Block)) {
    std::memcpy(to + done, text.data() + done, sizeof(Block));
    const std::size_t plain = plain_bytes_in_block(text.data() + done);
    done += plain;
    if (plain < sizeof(Block)) return done;
  }
  for (; done < text.size() && is_plain(text[done]); ++done) to[done] = text[done];
  return done;
}

char short_escape(char c) {
  switch (c) {
    case '"':
    case '\\': return c;
    case '\b': return 'b';
    case '\f': return 'f';
    case '\n': return 'n';
    case '\r': return 'r';
    case '\t': return 't';
    default: return 0;
  }
}

// Returns the count of bytes that it has dealt with.
std::size_t append_special(Buffer& out, std::string_view text) {
  if (const char letter = short_escape(text[0])) {
    out.append_raw(std::array{'\\', letter});
    return 1;
  }
  const std::size_t size = utf8_character_size(text);
  if (size == 1) {
    out.append("\\u00");
    append_hex(out, to_bytes(text).first(1));
  } else {
    out.append(size == 0 ? "\xEF\xBF\xBD" : text.substr(0, size));
  }
  return std::max<std::size_t>(size, 1);
}

}  // namespace

void append_json_string(Buffer& out, std::string_view text) {
  out.append('"');
  while (!text.empty()) {
    const std::size_t plain = copy_plain_bytes(text, out.prepare_text(text.size()));
    out.advance(plain);
    text.remove_prefix(plain);
    if (!text.empty()) text.remove_prefix(append_special(out, text));
  }
  out.append('"');
}

}  // namespace walsift
