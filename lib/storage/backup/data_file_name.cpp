#include "storage/backup/data_file_name.h"

#include <charconv>

#include "base/ascii.h"

namespace walsift {
namespace {

// Where the last part of a path begins.
std::size_t last_part(std::string_view path) { return path.rfind('/') + 1; }

}  // namespace

std::optional<std::uint64_t> parse_decimal(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::optional<RelationFileName> parse_relation_file_name(std::string_view name) {
  RelationFileName parsed{.folder = name.substr(0, last_part(name))};
  if (parsed.folder.empty()) return std::nullopt;
  std::string_view parent = parsed.folder.substr(0, parsed.folder.size() - 1);
  parent.remove_prefix(last_part(parent));
  if (parent != "global" && !parse_decimal(parent)) return std::nullopt;

  name.remove_prefix(parsed.folder.size());
  parsed.is_incremental = consume(name, kIncrementalPrefix);
  const std::size_t dot = name.find('.');
  const auto number = parse_decimal(name.substr(0, name.find_first_of("._")));
  const auto segment = dot == std::string_view::npos ? 0 : parse_decimal(name.substr(dot + 1));
  if (!number || !segment || *number > UINT32_MAX || *segment > UINT32_MAX) return std::nullopt;
  parsed.number = static_cast<std::uint32_t>(*number);
  parsed.segment = static_cast<std::uint32_t>(*segment);
  parsed.is_main_fork = name.find('_') == std::string_view::npos;
  return parsed;
}

std::string incremental_name(std::string_view name) {
  return std::string(name).insert(last_part(name), kIncrementalPrefix);
}

std::string restored_name(std::string_view name) {
  const std::size_t at = last_part(name);
  return std::string(name).erase(
      at, name.substr(at).starts_with(kIncrementalPrefix) ? kIncrementalPrefix.size() : 0);
}

}  // namespace walsift
