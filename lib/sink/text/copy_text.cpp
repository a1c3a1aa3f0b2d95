#include "sink/text/copy_text.h"

#include <fmt/core.h>

#include <string>

#include "base/digits.h"
#include "base/json_text.h"
#include "pg/types/encoding.h"

namespace walsift {
namespace {

constexpr int kLatin1 = 8;  // in pg_enc

bool needs_copy_escape(std::uint8_t byte) { return byte < ' ' || byte == '\\' || byte == 0x7F; }

// C1 controls begin with 0xC2. It has no early exit, so that the compiler makes vector code of it.
bool is_plain_field(Bytes text) {
  std::uint8_t found = 0;
  for (const std::uint8_t byte : text)
    found |= static_cast<std::uint8_t>(needs_copy_escape(byte) || byte == 0xC2);
  return found == 0;
}

void append_escaped_byte(Buffer& out, std::uint8_t byte) {
  out.append("\\x");
  append_hex(out, {&byte, 1});
}

// Latin-1 gives each byte the character of its number, so a value printed as that keeps its bytes.
std::shared_ptr<const Type> as_latin1(const Type& type) {
  static const std::shared_ptr<const Encoding> latin1 = find_encoding(kLatin1);
  const auto copy = std::make_shared<Type>(type);
  copy->encoding = latin1;
  for (auto& [oid, label] : copy->labels) label = to_utf8(*latin1, label);
  if (type.element) copy->element = as_latin1(*type.element);
  for (Type::Field& field : copy->fields) {
    if (field.type) field.type = as_latin1(*field.type);
  }
  return copy;
}

// COPY takes an escaped byte as it is, in the server's encoding.
void append_own_bytes(Buffer& out, const Type& type, const Value& value, const DatumStyle& style) {
  Buffer printed;
  append_value_text(*as_latin1(type), value, printed, style);
  const Bytes text = printed.bytes();
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] < 0x80 || i + 1 == text.size()) {
      append_copy_field(out, as_text(text.subspan(i, 1)));
    } else {
      append_escaped_byte(out, static_cast<std::uint8_t>((text[i] & 3U) << 6 | (text[i + 1] & 0x3FU)));
      ++i;
    }
  }
}

EscapedBytes bytes_of(const Type& type) {
  return !type.encoding || type.encoding->is_utf8() ? EscapedBytes::kUtf8 : EscapedBytes::kOwn;
}

void append_with_escaped_c1(Buffer& out, const Type& type, std::string_view text) {
  while (!text.empty()) {
    const std::optional<std::string> stored =
        starts_with_c1(text) ? to_stored_text(type, text.substr(0, 2)) : std::nullopt;
    if (stored) {
      for (const std::uint8_t byte : to_bytes(*stored)) append_escaped_byte(out, byte);
    } else {
      append_copy_field(out, text.substr(0, 1));
    }
    text.remove_prefix(stored ? 2 : 1);
  }
}

}  // namespace

void append_copy_field(Buffer& out, std::string_view text) {
  std::size_t done = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<std::uint8_t>(text[i]);
    if (!needs_copy_escape(byte)) continue;
    out.append(text.substr(done, i - done));
    done = i + 1;
    switch (byte) {
      case '\\': out.append("\\\\"); break;
      case '\n': out.append("\\n"); break;
      case '\t': out.append("\\t"); break;
      default: append_escaped_byte(out, byte);
    }
  }
  out.append(text.substr(done));
}

// Few values need an escape, so each is printed where it is to stay.
EscapedBytes append_copy_value(Buffer& out, const Type& type, const Value& value, const CopyStyle& style) {
  const std::size_t start = out.size();
  try {
    append_value_text(type, value, out, style.values);
  } catch (const UnprintableValue&) {
    out.truncate(start);
    append_own_bytes(out, type, value, style.values);
    return EscapedBytes::kOwn;
  }
  if (is_plain_field(out.bytes().subspan(start))) return EscapedBytes::kNone;
  const std::string text(out.text().substr(start));
  out.truncate(start);
  if (!has_c1(text) || (style.suits_any_encoding && bytes_of(type) == EscapedBytes::kOwn)) {
    append_copy_field(out, text);
    return EscapedBytes::kNone;
  }
  append_with_escaped_c1(out, type, text);
  return bytes_of(type);
}

EscapedBytes escaped_bytes_in(std::string_view field, const Type& type) {
  for (std::size_t at = 0; (at = field.find('\\', at)) != std::string_view::npos; at += 2) {
    if (at + 2 < field.size() && field[at + 1] == 'x' && field[at + 2] >= '8') return bytes_of(type);
  }
  return EscapedBytes::kNone;
}

std::string require_encoding(EscapedBytes bytes, const Encoding& source) {
  if (bytes == EscapedBytes::kNone) return {};
  const bool is_utf8 = bytes == EscapedBytes::kUtf8;
  return fmt::format(R"(
DO $$ BEGIN
  IF current_setting('server_encoding') NOT IN ('{0}'{1}) THEN
    RAISE EXCEPTION 'some values are spelt as their bytes, so this script needs a database in the encoding {0}';
  END IF;
END $$;
)",
                     is_utf8 ? "UTF8" : source.name(), is_utf8 ? ", 'SQL_ASCII'" : "");
}

}  // namespace walsift
