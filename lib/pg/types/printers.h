// The printers of single types.
#pragma once

#include "base/cursor.h"
#include "pg/types/type.h"

// What `append_datum_text` chooses from. Private to this folder.
namespace walsift {

[[noreturn]] void throw_malformed(std::string_view type_name);

inline void require_size(const Type& type, Bytes datum, std::size_t size) {
  if (datum.size() != size) [[unlikely]] {
    throw_malformed(type.name);
  }
}

// A datum that is one `T` and no more.
template <class T>
T whole(const Type& type, Bytes datum) {
  require_size(type, datum, sizeof(T));
  return load<T>(datum.data());
}

enum class Escape : std::uint8_t { kByBackslash, kByDoubling };

// Appends `text` between two `quote`s, escaping these and backslashes.
void append_quoted(Buffer& out, std::string_view text, char quote, Escape escape);

void print_array(const Type& type, Bytes datum, const DatumStyle& style, Buffer& out);
void print_oid_vector(const Type& type, Bytes datum, Buffer& out);
void print_composite(const Type& type, Bytes datum, const DatumStyle& style, Buffer& out);
void print_range(const Type& type, Bytes datum, const DatumStyle& style, Buffer& out);
void print_multirange(const Type& type, Bytes datum, const DatumStyle& style, Buffer& out);

void print_time(const Type& type, Bytes datum, Buffer& out);
void print_timetz(const Type& type, Bytes datum, Buffer& out);
void print_interval(const Type& type, Bytes datum, Buffer& out);

// For `parse_datum`.
std::optional<std::string> parse_hex(std::string_view digits);
std::optional<std::string> parse_interval(const Type& type, std::string_view text);
std::optional<std::string> parse_network_address(std::string_view text);

void print_network_address(const Type& type, Bytes datum, Buffer& out);
void print_mac_address(const Type& type, Bytes datum, Buffer& out);
void print_shape(const Type& type, Bytes datum, Buffer& out);
void print_xml(const Type& type, Bytes datum, Buffer& out);
void print_tsvector(const Type& type, Bytes datum, Buffer& out);
void print_tsquery(const Type& type, Bytes datum, Buffer& out);
void print_jsonpath(const Type& type, Bytes datum, Buffer& out);

void print_reference(const Type& type, Bytes datum, const DatumStyle& style, Buffer& out);
void print_acl_item(const Type& type, Bytes datum, const DatumStyle& style, Buffer& out);

void print_hstore(const Type& type, Bytes datum, Buffer& out);
void print_ltree(const Type& type, Bytes datum, Buffer& out);
void print_vector(const Type& type, Bytes datum, Buffer& out);
void print_sparse_vector(const Type& type, Bytes datum, Buffer& out);

}  // namespace walsift
