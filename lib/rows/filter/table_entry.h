// The table entries that users write.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/option_names.h"
#include "rows/filter/expression.h"
#include "rows/filter/wildcard.h"

namespace walsift {

struct TablePattern {
  Wildcard schema, name;

  bool matches(std::string_view schema_name, std::string_view table_name) const {
    return name.matches(table_name) && schema.matches(schema_name);
  }
  bool has_wildcard() const { return !schema.is_literal() || !name.is_literal(); }
  std::string text() const { return schema.text() + "." + name.text(); }

  auto operator<=>(const TablePattern&) const = default;
};

// [ONLY] [SCHEMA.]NAME [(COLUMN, ...)] [WHERE (CONDITION)]
struct TableEntry {
  TablePattern pattern;
  std::vector<std::string> columns;  // empty for all
  std::optional<Expression> where;
  bool only = false;  // it leaves out inheritance children

  bool narrows() const { return !columns.empty() || where; }
};

// Throws UsageError, which names `origin`.
TableEntry parse_table_entry(std::string_view text, std::string_view origin = worded("<table>"));

// [SCHEMA.]TABLE.COLUMN, where no schema means any.
struct ColumnPattern {
  TablePattern table;
  Wildcard column;
};

// Throws UsageError, which names `origin`.
ColumnPattern parse_column_pattern(std::string_view text, std::string_view origin);

// The entry that names just this table, as a word of a command to copy.
std::string entry_word(std::string_view schema, std::string_view table, bool only = false);

}  // namespace walsift
