// Stored jsonb.
#pragma once

#include <optional>
#include <string>

#include "pg/types/type.h"

namespace walsift {

// A view of a value within a stored jsonb. A container (JsonbContainer) is
//   | 28 bits of count, flags | an entry for each element, or each key and then each value | their bytes |
// and an entry has 28 bits of size, 3 of kind, and one that makes the size the offset of the end instead.
struct Jsonb {
  enum class Kind : std::uint8_t { kString, kNumber, kFalse, kTrue, kNull, kContainer };

  Kind kind = Kind::kNull;
  Bytes bytes;  // a string in the database's encoding, a numeric without its header, or a container
};

// All of these throw on malformed bytes.

Jsonb jsonb_root(Bytes datum);
// The inverse: `value` as a jsonb of its own.
Bytes jsonb_datum(const Jsonb& value, Arena& arena);
bool is_jsonb_object(const Jsonb& value);
// Nothing if `value` is not an object, or has no such key. `key` is in the database's encoding.
std::optional<Jsonb> jsonb_member(const Jsonb& value, std::string_view key);
// Nothing if `value` is not an array, or is too short. A negative index counts from the end.
std::optional<Jsonb> jsonb_element(const Jsonb& value, std::int64_t index);
bool jsonb_equal(const Jsonb& a, const Jsonb& b);

void append_jsonb_text(const Type& type, const Jsonb& value, Buffer& out);
// The same text as a JSON string, in one pass.
void append_quoted_jsonb_text(const Type& type, const Jsonb& value, Buffer& out);

// The stored form of JSON text.
std::optional<std::string> parse_jsonb(const Type& type, std::string_view text);

namespace jsonb_layout {
inline constexpr std::uint32_t kSizeMask = 0x0FFFFFFF;
inline constexpr std::uint32_t kLoneScalar = 0x10000000;  // at the root, as an array of one
inline constexpr std::uint32_t kObject = 0x20000000;
inline constexpr std::uint32_t kArray = 0x40000000;
inline constexpr std::uint32_t kIsOffset = 0x80000000;
inline constexpr int kKindShift = 28;
}  // namespace jsonb_layout

}  // namespace walsift
