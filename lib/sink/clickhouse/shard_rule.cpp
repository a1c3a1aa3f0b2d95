#include "sink/clickhouse/shard_rule.h"

#include <fmt/core.h>

#include <algorithm>

#include "sink/clickhouse/designed.h"
#include "sink/clickhouse/sql.h"

namespace walsift {
namespace {

using KeyColumns = std::vector<const TableDefinition::Column*>;

KeyColumns shard_columns(const TableDefinition& table) {
  if (!table.designed.empty()) return source_key(table);
  const std::string order = table.clause("ORDER BY");
  KeyColumns columns;
  for (const sql::Token& token : sql::tokens(order)) {
    const auto* const column =
        token.kind == sql::Token::Kind::kName ? table.find(sql::unquoted(token.text)) : nullptr;
    if (column == nullptr || std::ranges::count(columns, column) > 0) continue;
    if (column->origin == TableDefinition::Origin::kSource || column->name == "_tid")
      columns.push_back(column);
  }
  return columns;
}

// Takes `wrapper(...)` off the type, if it is there.
bool unwrap_type(std::string_view& type, std::string_view wrapper) {
  if (!type.starts_with(wrapper) || !type.substr(wrapper.size()).starts_with('(')) return false;
  type = type.substr(wrapper.size() + 1, type.size() - wrapper.size() - 2);
  return true;
}

// The text is the same in a wider type, and no setting of the session changes it.
std::string key_text(const std::string& value, std::string_view type) {
  if (unwrap_type(type, "LowCardinality")) return key_text(fmt::format("CAST({} AS {})", value, type), type);
  if (unwrap_type(type, "Nullable")) return fmt::format("ifNull({}, '')", key_text(value, type));
  if (unwrap_type(type, "Array"))
    return fmt::format("arrayStringConcat(arrayMap(_v -> {}, {}), ',')", key_text("_v", type), value);
  if (unwrap_type(type, "Decimal"))
    return fmt::format("toDecimalString({}, {})", value, sql::split_list(type).back());
  if (type == "String") return value;
  if (type.starts_with("DateTime64")) return fmt::format("toString(toUnixTimestamp64Micro({}))", value);
  if (type.starts_with("Date") || type == "Bool") return fmt::format("toString(toInt64({}))", value);
  if (type.starts_with("Float")) return fmt::format("toString(toFloat64({}) + 0)", value);  // -0 equals 0
  return fmt::format("toString({})", value);
}

std::string_view bare_type(std::string_view type) {
  unwrap_type(type, "LowCardinality");
  unwrap_type(type, "Nullable");
  return type;
}

bool has_same_text(const TableDefinition::Column* before, const TableDefinition::Column* after) {
  const std::string_view from = bare_type(before->type), to = bare_type(after->type);
  const bool is_exact_number = from.starts_with("Int") || from.starts_with("Decimal");
  return before->number == after->number &&
         (from == to || (is_exact_number && from.substr(0, 3) == to.substr(0, 3) &&
                         key_text("", from) == key_text("", to)));
}

}  // namespace

std::string shard_key(const TableDefinition& table) {
  const KeyColumns columns = shard_columns(table);
  const std::string texts = sql::list(
      columns, [](const auto* column) { return key_text(sql::name(column->name), column->type); },
      ", '\\t', ");
  return columns.size() == 1 ? fmt::format("xxHash64({})", texts)
                             : fmt::format("xxHash64(concat({}))", texts);
}

std::string is_on_shard(const TableDefinition& table, Shard shard) {
  return fmt::format("{} % {} = {}", shard_key(table), shard.count, shard.index);
}

std::string insert_statement(const Target& target, const std::string& name, const TableDefinition& table) {
  const char* const settings =
      narrows(table) ? " SETTINGS input_format_native_allow_types_conversion = 1" : "";
  if (target.shard.count == 1)
    return fmt::format("INSERT INTO {}{} FORMAT Native", target.table(name), settings);
  std::vector<TableDefinition::Column> sent = table.columns;
  std::erase_if(sent, [](const TableDefinition::Column& column) {
    return column.origin == TableDefinition::Origin::kUser || is_computed(column.name);
  });
  const std::string structure =
      sql::list(sent, [](const auto& column) { return sql::name(column.name) + " " + column.type; });
  return fmt::format("INSERT INTO {} ({}) SELECT * FROM input({}) WHERE {}{} FORMAT Native",
                     target.table(name),
                     sql::list(sent, [](const auto& column) { return sql::name(column.name); }),
                     sql::text(structure), is_on_shard(table, target.shard), settings);
}

bool keeps_shards(const TableDefinition& old, const TableDefinition& next) {
  return std::ranges::equal(
      shard_columns(old), shard_columns(next), [](const auto* before, const auto* after) {
        const std::string_view from = bare_type(before->type), to = bare_type(after->type);
        const bool is_integer = from.starts_with("Int");
        return has_same_text(before, after) || ((is_integer || from == "UUID") && to == "String") ||
               (is_integer && to.starts_with("Decimal") && to.ends_with(" 0)"));
      });
}

bool changes_shards(const AlterStep& step) {
  const TableDefinition before = TableDefinition::plain(step.before, ""),
                        after = TableDefinition::plain(step.after, "");
  const KeyColumns columns = shard_columns(after);
  return !std::ranges::equal(shard_columns(before), columns, has_same_text) ||
         std::ranges::any_of(step.relabels, [&](const AlterStep::Relabel& relabel) {
           return std::ranges::count(columns, relabel.column, &TableDefinition::Column::number) > 0;
         });
}

}  // namespace walsift
