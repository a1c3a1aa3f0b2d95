// Server encodings, and their conversion to UTF-8.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/utf8.h"
#include "pg/types/type.h"

namespace walsift {

class Encoding {
 public:
  explicit Encoding(int id);

  std::string_view name() const { return name_; }
  // Whether text is stored as UTF-8. For SQL_ASCII that is the hope, as it is for PostgreSQL's clients.
  bool is_utf8() const { return scheme_ == Scheme::kUtf8 || scheme_ == Scheme::kUndeclared; }

  // Appends the longest prefix of `text` that is made of defined characters, and returns its size.
  std::size_t convert(std::string_view text, Buffer& out) const;
  std::optional<std::string> from_utf8(std::string_view text) const;

  // Of the first character of `text`, as the server counts: in SQL_ASCII each byte is one.
  std::size_t character_size(std::string_view text) const;

  enum class Scheme : std::uint8_t { kUtf8, kUndeclared, kSingleByte, kEuc, kEucTaiwan };

 private:
  std::string_view name_;
  Scheme scheme_;
  // The UTF-8 of each character outside ASCII. Unlike iconv it has no state, so threads can share it.
  std::unordered_map<std::string, std::string> characters_;
};

std::string_view convert_to_utf8(const Type& type, std::string_view text, Buffer& scratch);

// Stored text as UTF-8: `text` itself, or the content of `scratch`. Throws UnprintableValue.
inline std::string_view as_utf8(const Type& type, std::string_view text, Buffer& scratch) {
  return is_ascii(text) ? text : convert_to_utf8(type, text, scratch);
}

// UTF-8 as the database of `type` would store it, if it can.
std::optional<std::string> to_stored_text(const Type& type, std::string_view text);

}  // namespace walsift
