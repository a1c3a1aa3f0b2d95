#include "base/json_depth.h"

#include <fmt/core.h>

#include "base/error.h"

namespace walsift {

bool is_shallow_json(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size() && depth <= kMaxJsonDepth; ++i) {
    const char c = text[i];
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      ++depth;
    } else if ((c == ']' || c == '}') && depth > 0) {
      --depth;
    }
  }
  return depth <= kMaxJsonDepth;
}

std::string_view shallow_json(std::string_view text) {
  if (!is_shallow_json(text)) throw Error(fmt::format("its JSON is nested more than {} deep", kMaxJsonDepth));
  return text;
}

}  // namespace walsift
