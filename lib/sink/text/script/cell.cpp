#include "sink/text/script/cell.h"

#include <fmt/core.h>

#include "base/option_names.h"

namespace walsift {
namespace {

constexpr int kLatin1 = 8;  // in pg_enc

void append_escaped_byte(std::string& out, unsigned byte) { out += fmt::format("\\x{:02x}", byte); }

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
void append_own_bytes(std::string& out, const Type& type, const Value& value, Buffer& scratch) {
  scratch.clear();
  append_value_text(*as_latin1(type), value, scratch);
  const Bytes text = scratch.bytes();
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] < 0x80 || i + 1 == text.size()) {
      append_copy_field(out, as_text(text.subspan(i, 1)));
    } else {
      append_escaped_byte(out, (text[i] & 3U) << 6 | (text[i + 1] & 0x3FU));
      ++i;
    }
  }
}

void append_field(std::string& out, const Type& type, const Value& value, Buffer& scratch) {
  try {
    scratch.clear();
    append_value_text(type, value, scratch);
    append_copy_field(out, scratch.text());
  } catch (const UnprintableValue&) {
    append_own_bytes(out, type, value, scratch);
  }
}

}  // namespace

void append_copy_field(std::string& out, std::string_view text) {
  std::size_t done = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<std::uint8_t>(text[i]);
    if (byte >= ' ' && byte != '\\' && byte != 0x7F) continue;
    out += text.substr(done, i - done);
    done = i + 1;
    switch (byte) {
      case '\\': out += "\\\\"; break;
      case '\n': out += "\\n"; break;
      case '\t': out += "\\t"; break;
      default: append_escaped_byte(out, byte);
    }
  }
  out += text.substr(done);
}

void Cell::assign(const Type& type, const Value& value, Buffer& scratch) {
  const auto set = [this](Kind kind, std::string_view text) {
    stored_.assign(1, static_cast<char>(kind));
    stored_ += text;
  };
  if (value.state == Value::State::kNull) {
    set(Kind::kField, "\\N");
  } else if (value.state == Value::State::kUnknown) {
    set(Kind::kUnknown, as_text(value.bytes));
  } else if (const Type* const opaque = find_opaque(type);
             opaque != nullptr && opaque->kind != TypeKind::kReference) {
    set(Kind::kOpaque, as_text(value.bytes));
  } else {
    try {
      set(Kind::kField, {});
      append_field(stored_, type, value, scratch);
    } catch (const UnprintableValue&) {
      set(Kind::kUnprintable, as_text(value.bytes));
    }
  }
}

void Cell::require_field(const Table& table, const Column& column, Lsn lsn) const {
  if (kind() == Kind::kField) return;
  const auto refusal = [&](std::string_view why, std::string remedy) {
    return Error(
        "at " + lsn.text(),
        fmt::format("the script needs a value of {}.{}, {}", table.qualified_name(), column.name, why),
        std::move(remedy));
  };
  if (kind() == Kind::kUnknown)
    throw refusal("which the WAL does not hold", worded("Add <base-backup>, or earlier segments."));
  if (kind() == Kind::kUnprintable)
    throw refusal("which cannot be printed", worded("Leave the table out with <table>."));
  throw refusal(fmt::format("and the text form of type {} is not known", column.type->name),
                worded("Leave the table out with <table>; <format> json shows the value's bytes."));
}

}  // namespace walsift
