#include "catalog/definition/sql_pieces.h"

#include <fmt/format.h>

#include "pg/sql_quoting.h"
#include "pg/types/quoted_name.h"

namespace walsift {
namespace {

// Those functions know no U&"...", so control characters are left to the string around it.
std::string in_double_quotes(std::string_view name) {
  std::string quoted = "\"";
  for (const char c : name) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace

std::string name_sql(std::string_view name) {
  Buffer out;
  append_sql_name(out, name);
  return std::string(out.text());
}

std::string name_sql(const ObjectName& name) { return name_sql(name.schema) + '.' + name_sql(name.name); }

std::string string_sql(std::string_view text) {
  Buffer out;
  append_sql_string(out, text);
  return std::string(out.text());
}

std::string lookup_sql(std::string_view name) { return string_sql(in_double_quotes(name)); }

std::string lookup_sql(const ObjectName& name) {
  return string_sql(in_double_quotes(name.schema) + '.' + in_double_quotes(name.name));
}

std::string name_label(const ObjectName& name) {
  return quoted_name(name.schema) + '.' + quoted_name(name.name);
}

std::string list_sql(const std::vector<std::string>& items) {
  return fmt::format("({})", fmt::join(items, ", "));
}

void add_options(std::vector<std::string>& items, const std::vector<std::string>& options,
                 std::string_view prefix) {
  for (const std::string_view option : options) {
    const std::size_t equals = option.find('=');
    items.push_back(std::string(prefix) + name_sql(option.substr(0, equals)));
    if (equals != std::string_view::npos) items.back() += " = " + string_sql(option.substr(equals + 1));
  }
}

// No name or string holds a line break, as the quoting escapes them.
std::string indented(std::string_view statements) {
  std::string text;
  for (const char c : statements) {
    if (text.empty() || text.back() == '\n') text += "  ";
    text += c;
  }
  return text;
}

std::string block_if(std::string_view condition, std::string_view statements, std::string_view otherwise) {
  return fmt::format("BEGIN IF {} THEN\n{}{}{}END IF; END;\n", condition, indented(statements),
                     otherwise.empty() ? "" : "ELSE\n", indented(otherwise));
}

std::string block_if_possible(std::string_view what, std::string_view statements, bool may_rows_break_it) {
  return fmt::format(
      "BEGIN\n{}EXCEPTION WHEN undefined_function OR undefined_object OR undefined_table OR "
      "invalid_schema_name{} THEN\n  RAISE WARNING '% is left out: %', {}, SQLERRM;\nEND;\n",
      indented(statements),
      may_rows_break_it ? " OR integrity_constraint_violation OR invalid_foreign_key" : "", string_sql(what));
}

std::string do_sql(std::string_view block) {
  std::string tag = "$do$";
  for (int number = 1; block.find(tag) != std::string_view::npos; ++number)
    tag = fmt::format("$do{}$", number);
  block.remove_suffix(2);
  return fmt::format("DO {0} {1} {0};\n", tag, block);
}

}  // namespace walsift
