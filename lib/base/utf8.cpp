#include "base/utf8.h"

#include "base/ascii.h"
#include "base/error.h"

namespace walsift {

bool is_valid_utf8(std::string_view text) {
  if (is_ascii(text)) return true;
  while (!text.empty()) {
    const bool plain_word = text.size() >= 8 && (load<std::uint64_t>(to_bytes(text).data()) & kHighBits) == 0;
    const std::size_t size = plain_word ? 8 : utf8_character_size(text);
    if (size == 0) return false;
    text.remove_prefix(size);
  }
  return true;
}

std::size_t utf8_character_size(std::string_view text) {
  const Bytes bytes = to_bytes(text);
  if (bytes[0] < 0x80) return 1;
  const auto size = static_cast<std::size_t>(std::countl_one(bytes[0]));
  if (size < 2 || size > 4 || size > bytes.size()) return 0;
  std::uint32_t code = bytes[0] & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i) {
    if ((bytes[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (bytes[i] & 0x3FU);
  }
  const bool overlong = code < (size == 2 ? 0x80U : 1U << (5 * size - 4));
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return overlong || surrogate || code > 0x10FFFF ? 0 : size;
}

std::string_view without_byte_order_mark(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw Error("it is in UTF-16", "Save it as UTF-8, or convert it with `iconv -f UTF-16 -t UTF-8`.");
  }
  consume(text, "\xEF\xBB\xBF");
  return text;
}

}  // namespace walsift
