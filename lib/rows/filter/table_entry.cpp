#include "rows/filter/table_entry.h"

#include <fmt/core.h>

#include "base/ascii.h"
#include "base/option_names.h"
#include "base/shell_word.h"
#include "pg/types/quoted_name.h"
#include "rows/filter/clauses.h"

namespace walsift {
namespace {

std::string entry_form() {
  return worded("Write SCHEMA.TABLE [(COLUMN, ...)] [WHERE (CONDITION)], with one <table> for each table.");
}

// As in SQL, a name is folded to lower case unless it is in double quotes, where "" is one quote.
Wildcard take_name(std::string_view& text) {
  Wildcard name;
  bool quoted = false;
  for (; !text.empty(); text.remove_prefix(1)) {
    const char c = text.front();
    if (quoted && (c != '"' || text.starts_with("\"\""))) {
      name.add_literal(c);
      if (c == '"') text.remove_prefix(1);
    } else if (c == '"') {
      quoted = !quoted;
    } else if (is_space(c) || c == '.' || c == '(' || c == ',') {
      break;
    } else if (c == '*') {
      name.add_any_text();
    } else if (c == '?') {
      name.add_any_character();
    } else {
      name.add_literal(to_lower(c));
    }
  }
  if (quoted) throw UsageError("a double quote is not closed", entry_form());
  if (name.empty()) throw UsageError("a name is missing", entry_form());
  return name;
}

TablePattern take_pattern(std::string_view& text) {
  std::string_view default_schema = "public";
  TablePattern pattern{.schema = take_name(default_schema), .name = take_name(text)};
  if (consume(text, ".")) pattern.schema = std::exchange(pattern.name, take_name(text));
  return pattern;
}

TableEntry parse_entry(std::string_view text) {
  if (!is_valid_utf8(text)) throw UsageError("it is not UTF-8");
  const bool only = text.size() > 4 && to_lower(text.substr(0, 4)) == "only" && is_space(text[4]);
  if (only) text = trim(text.substr(4));
  TableEntry entry{.pattern = take_pattern(text), .only = only};
  text = trim(text);
  if (text.starts_with(',')) throw UsageError("it lists several tables", entry_form());
  if (text.starts_with('.')) throw UsageError("a name has more than two parts", entry_form());
  if (!text.empty()) parse_clauses(text, entry);
  return entry;
}

ColumnPattern parse_column(std::string_view text) {
  const std::string form =
      "Write SCHEMA.TABLE.COLUMN, once for each column; *.*.NAME means it in every table.";
  if (!is_valid_utf8(text)) throw UsageError("it is not UTF-8");
  std::vector<Wildcard> parts;
  try {
    for (parts.push_back(take_name(text)); consume(text, ".");) parts.push_back(take_name(text));
  } catch (const UsageError& error) {
    throw UsageError(error.cause(), form);
  }
  if (!text.empty() || parts.size() < 2 || parts.size() > 3) throw UsageError("it is no column's name", form);
  if (parts.size() == 2) parts.emplace(parts.begin())->add_any_text();
  return {{parts[0], parts[1]}, parts[2]};
}

}  // namespace

ColumnPattern parse_column_pattern(std::string_view text, std::string_view origin) {
  try {
    return parse_column(trim(text));
  } catch (UsageError& error) {
    error.locate(fmt::format("{} '{}'", origin, text));
    throw;
  }
}

TableEntry parse_table_entry(std::string_view text, std::string_view origin) {
  try {
    return parse_entry(trim(text));
  } catch (UsageError& error) {
    constexpr std::size_t kShown = 200;
    error.locate(fmt::format("{} '{}{}'", origin, text.substr(0, kShown), text.size() > kShown ? "..." : ""));
    throw;
  }
}

std::string entry_word(std::string_view schema, std::string_view table, bool only) {
  return shell_word((only ? "ONLY " : "") + quoted_name(schema) + "." + quoted_name(table));
}

}  // namespace walsift
