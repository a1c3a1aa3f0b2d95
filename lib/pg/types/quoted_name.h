// Names as messages show them.
#pragma once

#include <algorithm>

#include "base/ascii.h"

namespace walsift {

// In double quotes, unless it reads the same without them. Keywords are not looked for.
inline std::string quoted_name(std::string_view name) {
  const auto plain = [](char c) { return (c >= 'a' && c <= 'z') || is_digit(c) || c == '_'; };
  if (!name.empty() && !is_digit(name.front()) && std::ranges::all_of(name, plain)) return std::string(name);
  std::string quoted = "\"";
  for (const char c : name) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace walsift
