#include "base/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/digits.h"
#include "base/utf8.h"

namespace walsift {
namespace {

bool is_visible_ascii(char c) { return c >= ' ' && c <= '~'; }

std::uint32_t code_point(Bytes character) {
  std::uint32_t code = character[0] & (0x7FU >> character.size());
  for (const std::uint8_t byte : character.subspan(1)) code = code << 6 | (byte & 0x3FU);
  return code;
}

// The C1 controls, line and paragraph separators, and bidirectional overrides and isolates.
bool disturbs_terminal(std::uint32_t code) {
  return code < 0xA0 || (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

void append_escaped_byte(Buffer& out, std::uint8_t byte) {
  switch (byte) {
    case '\n': out.append("\\n"); break;
    case '\r': out.append("\\r"); break;
    case '\t': out.append("\\t"); break;
    default: out.append("\\x"); append_hex(out, {&byte, 1});
  }
}

void append_wide_character(Buffer& out, Bytes character) {
  const std::uint32_t code = code_point(character);
  if (disturbs_terminal(code)) {
    out.append("\\u");
    out.advance_to(write_upper_hex(out.prepare_text(8), code, 4));
  } else {
    out.append(character);
  }
}

std::string_view environment(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets any
  return value == nullptr ? "" : value;
}

}  // namespace

void append_printable(Buffer& out, std::string_view text) {
  while (true) {
    const auto plain =
        static_cast<std::size_t>(std::ranges::find_if_not(text, is_visible_ascii) - text.begin());
    out.append(text.substr(0, plain));
    text.remove_prefix(plain);
    if (text.empty()) return;
    const std::size_t size = utf8_character_size(text);
    if (size > 1) {
      append_wide_character(out, to_bytes(text).first(size));
    } else {
      append_escaped_byte(out, to_bytes(text)[0]);
    }
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
}

std::string printable(std::string_view text) {
  Buffer out;
  append_printable(out, text);
  return std::string(out.text());
}

bool is_terminal(Stream stream) { return ::isatty(static_cast<int>(stream)) == 1; }

Palette::Palette(Stream stream)
    : enabled_(is_terminal(stream) && environment("NO_COLOR").empty() && environment("TERM") != "dumb") {}

std::string_view Palette::begin(Color color) const {
  static constexpr std::array<std::string_view, 7> kSequences = {
      "\x1b[1m", "\x1b[2m", "\x1b[31m", "\x1b[32m", "\x1b[33m", "\x1b[34m", "\x1b[36m"};
  return enabled_ ? kSequences.at(static_cast<std::size_t>(color)) : "";
}

void Palette::append(Buffer& out, Color color, std::string_view text) const {
  out.append(begin(color));
  out.append(text);
  out.append(end());
}

std::string Palette::paint(Color color, std::string_view text) const {
  return std::string(begin(color)).append(text).append(end());
}

}  // namespace walsift
