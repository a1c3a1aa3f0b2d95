#include "rows/tables/likeness.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"

namespace walsift {
namespace {

bool has_only_migration_words(std::string_view text) {
  constexpr auto kWords =
      std::to_array<std::string_view>({"copy", "ghost", "gho", "migration", "new", "next", "partitioned",
                                       "shadow", "stage", "staging", "temp", "tmp"});
  text.remove_prefix(std::min(text.find_first_not_of("_-$ "), text.size()));
  if (text.empty()) return true;
  const auto* const word = std::ranges::find_if(kWords, [&](auto each) { return text.starts_with(each); });
  const bool is_version = text.size() > 1 && text[0] == 'v' && text[1] >= '0' && text[1] <= '9';
  if (word == kWords.end() && !is_version) return false;
  text.remove_prefix(is_version ? 1 : word->size());
  text.remove_prefix(std::min(text.find_first_not_of("_0123456789"), text.size()));
  return has_only_migration_words(text);
}

// An export may write a dot as an underscore, and adds those to a name that is taken.
bool is_spelling_of(std::string_view name, const Column& column) {
  if (name.find_first_not_of('_', column.name.size()) != std::string_view::npos) return false;
  return std::ranges::equal(name.substr(0, column.name.size()), column.name,
                            [](char a, char b) { return a == b || (a == '_' && b == '.'); });
}

}  // namespace

bool is_successor_name(std::string_view name, std::string_view original) {
  if (name.size() <= original.size()) return false;
  const std::string longer = to_lower(name), shorter = to_lower(original);
  for (std::size_t at = longer.find(shorter); at != std::string::npos; at = longer.find(shorter, at + 1)) {
    const std::string_view whole = longer;
    if (has_only_migration_words(whole.substr(0, at)) &&
        has_only_migration_words(whole.substr(at + shorter.size())))
      return true;
  }
  return false;
}

bool resembles(const Table& table, std::string_view original, std::span<const std::string> its_columns) {
  if (is_successor_name(table.name, original)) return true;
  const auto is_shared = [&](const std::string& name) {
    return std::ranges::any_of(table.columns, [&](const Column& each) { return is_spelling_of(name, each); });
  };
  const auto shown =
      std::ranges::count_if(table.columns, [&](const Column& each) { return !table.excludes(each); });
  return 2 * std::ssize(its_columns) > shown && std::ranges::all_of(its_columns, is_shared);
}

}  // namespace walsift
