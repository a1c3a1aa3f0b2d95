#include "base/human.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <vector>

#include "base/ascii.h"

namespace walsift {
namespace {

constexpr std::array<std::string_view, 6> kUnits = {"kB", "MB", "GB", "TB", "PB", "EB"};

std::optional<double> unit_size(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "bytes") return 1;
  const std::size_t power = std::string_view("kmgt").find(unit.front());
  const std::string_view suffix = unit.substr(1);
  if (power == std::string_view::npos || (!suffix.empty() && suffix != "b" && suffix != "ib"))
    return std::nullopt;
  return std::pow(1024.0, power + 1);
}

constexpr std::size_t kEditCost = 2;
constexpr std::size_t kSwapCost = 1;  // of two neighbours: the likeliest slip, as all the letters are right

std::size_t edit_distance(std::string_view typed, std::string_view candidate) {
  const std::string a = to_lower(typed), b = to_lower(candidate);
  std::vector<std::size_t> row(b.size() + 1), above = row, two_above = row;
  for (std::size_t j = 0; j <= b.size(); ++j) row[j] = j * kEditCost;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i * kEditCost;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : kEditCost);
      row[j] = std::min({replaced, above[j] + kEditCost, row[j - 1] + kEditCost});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], two_above[j - 2] + kSwapCost);
    }
  }
  return row.back();
}

}  // namespace

std::string size_text(std::uint64_t bytes) {
  if (bytes < 1024) return count_text(bytes, "byte");
  double size = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; size >= 1023.5; ++unit) size /= 1024;
  return fmt::format("{:.{}f} {}", size, size < 9.95 ? 1 : 0, kUnits.at(unit));
}

std::string count_text(std::uint64_t count) {
  std::string text = std::to_string(count);
  for (std::size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

std::string count_text(std::uint64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  return plural.empty() ? fmt::format("{} {}s", count_text(count), noun)
                        : fmt::format("{} {}", count_text(count), plural);
}

std::string duration_text(double seconds) {
  if (seconds < 0.9995) return fmt::format("{:.0f} ms", seconds * 1000);
  if (seconds < 59.95) return fmt::format("{:.1f} s", seconds);
  const long long whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  if (whole < 86400) return fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
  return fmt::format("{} d {} h", whole / 86400, whole % 86400 / 3600);
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  text = trim(text);
  double number = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number, std::chars_format::fixed);
  const std::optional<double> unit = unit_size(to_lower(trim({end, last})));
  if (error != std::errc{} || !unit) return std::nullopt;
  const double size = number * *unit;
  if (std::isnan(size) || size < 0 || size >= 0x1p63) return std::nullopt;
  return static_cast<std::uint64_t>(size);
}

std::optional<std::string> nearest_name(std::string_view typed, std::span<const std::string> candidates) {
  std::optional<std::string> nearest;
  std::size_t limit = std::max<std::size_t>(2, typed.size() / 2) * kEditCost + 1;
  for (const std::string& candidate : candidates) {
    const std::size_t distance = edit_distance(typed, candidate);
    if (distance >= limit) continue;
    limit = distance;
    nearest = candidate;
  }
  return nearest;
}

}  // namespace walsift
