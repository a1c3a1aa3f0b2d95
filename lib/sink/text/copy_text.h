// Values in the text format of COPY. A row is one line, which is safe to show and cannot end the data.
#pragma once

#include "pg/types/type.h"

namespace walsift {

// Escapes control characters too.
void append_copy_field(Buffer& out, std::string_view text);

// COPY takes an escaped byte as it is, so the server must then have the right encoding.
enum class EscapedBytes : std::uint8_t {
  kNone,
  kUtf8,
  kOwn,  // they are in the source's encoding
};

struct CopyStyle {
  const DatumStyle& values = DatumStyle::kScript;
  // Leaves C1 controls as they are, where their escape would tie the script to an encoding other than UTF-8.
  bool suits_any_encoding = false;
};

// Appends a value that is stored or printed, in UTF-8. One that has no such form comes in the bytes of its
// server's encoding, each escaped, and so does a C1 control. Throws UnprintableValue.
EscapedBytes append_copy_value(Buffer& out, const Type& type, const Value& value,
                               const CopyStyle& style = {});

// Of a field that was made for a value of this type.
EscapedBytes escaped_bytes_in(std::string_view field, const Type& type);

// A statement that fails in a database which would misread such bytes. Empty for kNone.
std::string require_encoding(EscapedBytes bytes, const Encoding& source);

}  // namespace walsift
