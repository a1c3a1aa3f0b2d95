#include "base/duration.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>

#include "base/ascii.h"

namespace walsift {
namespace {

std::optional<double> seconds_in(std::string_view unit) {
  struct Unit {
    std::array<std::string_view, 5> names;
    double seconds;
  };
  constexpr std::array kTimeUnits = {Unit{{"ms", "millisecond", "milliseconds"}, 0.001},
                                     Unit{{"s", "sec", "secs", "second", "seconds"}, 1},
                                     Unit{{"m", "min", "mins", "minute", "minutes"}, 60},
                                     Unit{{"h", "hr", "hrs", "hour", "hours"}, 3600},
                                     Unit{{"d", "day", "days"}, 86'400},
                                     Unit{{"w", "week", "weeks"}, 604'800}};
  for (const Unit& known : kTimeUnits) {
    if (!unit.empty() && std::ranges::find(known.names, unit) != known.names.end()) return known.seconds;
  }
  return std::nullopt;
}

}  // namespace

std::optional<double> parse_duration(std::string_view text) {
  const std::string lower = to_lower(text);
  std::optional<double> total;
  for (std::string_view rest = trim(lower); !rest.empty(); rest = trim(rest)) {
    double number = 0;
    const auto [end, error] =
        std::from_chars(rest.data(), rest.data() + rest.size(), number, std::chars_format::fixed);
    if (error != std::errc{} || !is_digit(rest.front())) return std::nullopt;
    rest = trim(rest.substr(static_cast<std::size_t>(end - rest.data())));
    if (rest.empty() && !total) return number;
    const std::string_view unit = rest.substr(0, rest.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
    const std::optional<double> seconds = seconds_in(unit);
    if (!seconds) return std::nullopt;
    total = total.value_or(0) + number * *seconds;
    rest.remove_prefix(unit.size());
  }
  return total;
}

}  // namespace walsift
