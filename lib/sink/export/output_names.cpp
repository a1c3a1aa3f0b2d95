#include "sink/export/output_names.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/shell_word.h"
#include "base/utf8.h"
#include "pg/types/quoted_name.h"
#include "rows/filter/table_entry.h"

namespace walsift {
namespace {

// ClickHouse keeps a table in a file of its name, in which most bytes take three. This leaves room for
// suffixes.
constexpr std::size_t kMaxEscapedSize = 150;

std::size_t escaped_size(std::string_view character) {
  const char c = to_lower(character[0]);
  return is_digit(c) || (c >= 'a' && c <= 'z') || c == '_' ? 1 : 3 * character.size();
}

bool is_unsafe(char c) { return c == '/' || c == '\\' || c == 0x7F || static_cast<unsigned char>(c) < 0x20; }

}  // namespace

std::string wanted_name(std::string_view schema, std::string_view table) {
  const std::string whole = schema == "public" ? std::string(table) : fmt::format("{}_{}", schema, table);
  std::string name;
  std::size_t escaped = 0;
  for (std::string_view rest = whole; !rest.empty();) {
    const std::size_t size = utf8_character_size(rest);
    const bool unsafe = size == 0 || (size == 1 && is_unsafe(rest[0])) || (name.empty() && rest[0] == '.');
    const std::string_view character = unsafe ? "_" : rest.substr(0, size);
    escaped += escaped_size(character);
    if (escaped > kMaxEscapedSize) break;
    name += character;
    rest.remove_prefix(character.size());
  }
  return name.empty() ? "_" : name;
}

std::string dropped_name(std::string_view name, Lsn commit) {
  std::string lsn = commit.text();
  std::ranges::replace(lsn, '/', '_');
  return fmt::format("{}__dropped_{}", name, lsn);
}

std::string free_name(const std::string& wanted, const std::function<bool(const std::string&)>& taken) {
  const bool ours = wanted.starts_with("manifest.") || wanted.starts_with("_walsift_");
  if (!ours && !taken(wanted)) return wanted;
  for (std::size_t count = 2;; ++count) {
    std::string name = fmt::format("{}~{}", wanted, count);
    if (!taken(name)) return name;
  }
}

std::string entry_word(const Table& table) { return entry_word(table.schema, table.name); }

std::string entry_word(const TablePattern& pattern) {
  const auto part = [](const Wildcard& each) {
    return each.is_literal() ? quoted_name(each.text()) : each.text();
  };
  return shell_word(part(pattern.schema) + "." + part(pattern.name));
}

bool is_file_name(std::string_view name) {
  return !name.empty() && name[0] != '.' &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
}

std::string batch_file_name(std::uint64_t number, std::string_view extension) {
  return fmt::format("{:012}{}", number, extension);
}

}  // namespace walsift
