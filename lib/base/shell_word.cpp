#include "base/shell_word.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

#include "base/ascii.h"
#include "base/terminal.h"

namespace walsift {

std::string shell_word(std::string_view text) {
  const auto means_itself = [](char c) {
    return is_digit(c) || (to_lower(c) >= 'a' && to_lower(c) <= 'z') ||
           std::string_view("/_-.:").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, means_itself)) return std::string(text);
  const bool needs_escapes = printable(text) != text;
  std::string quoted = needs_escapes ? "$'" : "'";
  for (const char c : text) {
    if (needs_escapes && !means_itself(c)) {
      quoted += fmt::format("\\x{:02X}", static_cast<std::uint8_t>(c));
    } else {
      quoted += c == '\'' ? R"('\'')" : std::string_view(&c, 1);
    }
  }
  return quoted + '\'';
}

}  // namespace walsift
