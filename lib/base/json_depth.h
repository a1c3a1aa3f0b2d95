// A limit on how deeply JSON input may nest.
#pragma once

#include <string_view>

namespace walsift {

// nlohmann/json parses any depth, but copies and prints by recursion. So each file is checked first.
inline constexpr int kMaxJsonDepth = 100;

bool is_shallow_json(std::string_view text);
// Returns `text`, or throws an Error with no place.
std::string_view shallow_json(std::string_view text);

}  // namespace walsift
