// Durations as people type them.
#pragma once

#include <optional>
#include <string_view>

namespace walsift {

// "90s", "15 min", "1.5h", "1h30m" or "2 days", in seconds. A bare number is one of seconds.
std::optional<double> parse_duration(std::string_view text);

}  // namespace walsift
