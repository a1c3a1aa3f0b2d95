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

// Copies text, and escapes quotes and backslashes, up to the first byte that needs more care. `to` has room
// for twice the text and a block.
[[gnu::always_inline]] inline char* copy_usual_bytes(std::string_view& text, char* to) {
  const char* from = text.data();
  const char* const end = from + text.size();
  while (from != end) {
    const auto left = static_cast<std::size_t>(end - from);
    if (left >= sizeof(Block)) {
      std::memcpy(to, from, sizeof(Block));
      const std::size_t plain = plain_bytes_in_block(from);
      from += plain;
      to += plain;
      if (plain == sizeof(Block)) continue;
    } else if (text.size() >= sizeof(Block) && plain_bytes_in_block(end - sizeof(Block)) == sizeof(Block)) {
      to += left;
      std::memcpy(to - sizeof(Block), end - sizeof(Block),
                  sizeof(Block));  // partly over what is there already
      from = end;
      break;
    } else {
      while (from != end && is_plain(*from)) *to++ = *from++;
      if (from == end) break;
    }
    if (*from != '"' && *from != '\\') break;
    *to++ = '\\';
    *to++ = *from++;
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
  const auto prepare = [&] { return out.prepare_text(2 * text.size() + sizeof(Block) + 2); };
  char* to = prepare();
  *to++ = '"';
  for (to = copy_usual_bytes(text, to); !text.empty(); to = copy_usual_bytes(text, prepare())) {
    out.advance_to(to);
    text.remove_prefix(append_special(out, text));
  }
  *to++ = '"';
  out.advance_to(to);
}

}  // namespace walsift
