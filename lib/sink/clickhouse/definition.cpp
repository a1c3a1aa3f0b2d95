#include "sink/clickhouse/definition.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>

#include "base/ascii.h"
#include "sink/clickhouse/designed.h"
#include "sink/clickhouse/sql.h"
#include "sink/columnar/native.h"

namespace walsift {
namespace {

// In the order that CREATE TABLE wants.
constexpr auto kColumnClauses = std::to_array<std::string_view>(
    {"DEFAULT", "MATERIALIZED", "ALIAS", "EPHEMERAL", "COMMENT", "CODEC", "STATISTICS", "TTL", "SETTINGS"});
constexpr auto kTableClauses = std::to_array<std::string_view>(
    {"PARTITION BY", "PRIMARY KEY", "ORDER BY", "SAMPLE BY", "TTL", "SETTINGS", "COMMENT"});
constexpr std::string_view kAwaitsDraft = "Being filled again. ", kDesignLabel = "walsift: designed: ";

// `_rel` keeps a row in one partition from replacing the deletion marker that its key left in another. If it
// did, dropping the first partition would bring an older row back.
std::string key_columns(const Layout& layout) {
  if (layout.key.empty()) return "_rel, _tid";
  return sql::list(layout.key, [&](std::size_t index) { return sql::name(layout.columns[index].name); }) +
         ", _rel";
}

std::string join_clauses(const sql::Clauses& clauses, std::span<const std::string_view> order, char before) {
  std::string text;
  for (const std::string_view keyword : order) {
    const auto found = clauses.find(keyword);
    if (found != clauses.end()) text += fmt::format("{}{} {}", before, keyword, found->second);
  }
  return text;
}

bool is_blank_value(std::string_view expression) {
  return expression.starts_with("defaultValueOfTypeName(") || expression == "_commit_ts" ||
         expression == "toDate32(_commit_ts)";
}

void add_element(const std::string& text, TableDefinition& table) {
  const std::vector<sql::Token> parts = sql::tokens(text);
  if (parts.size() < 2) return;
  const auto after = [&](const sql::Token& token) {
    return static_cast<std::size_t>(token.text.data() - text.data()) + token.text.size();
  };
  if (text.front() != '`' && text.front() != '"') {
    table.elements.push_back({text.substr(0, after(parts[1])), text.substr(after(parts[1]))});
    return;
  }
  TableDefinition::Column& column = table.columns.emplace_back();
  column.name = sql::unquoted(parts[0].text);
  column.clauses = sql::split_clauses(text.substr(after(parts[0])), kColumnClauses);
  column.type = column.clauses.extract("").mapped();
}

void set_origin(TableDefinition::Column& column, bool of_source) {
  using enum TableDefinition::Origin;
  column.origin = of_source ? kSource : kUser;
  if (is_reserved_column(column.name)) column.origin = kWalsift;
  // SET NOT NULL leaves it behind.
  const auto found = column.clauses.find("DEFAULT");
  if (of_source && found != column.clauses.end() && is_blank_value(found->second))
    column.clauses.erase(found);
}

// In a table with no note, the source's columns are the stored ones before `_lsn`.
void take_origins_from_places(TableDefinition& table) {
  bool before_ours = true;
  for (TableDefinition::Column& column : table.columns) {
    before_ours &= column.name != "_lsn";
    set_origin(column,
               before_ours && !column.clauses.contains("MATERIALIZED") && !column.clauses.contains("ALIAS"));
  }
}

void take_origins_from_note(std::string_view listed, TableDefinition& table) {
  std::map<std::string, std::int16_t> numbers;
  for (const std::string& item : sql::split_list(listed))
    numbers[sql::unquoted(item.substr(item.find(' ') + 1))] =
        static_cast<std::int16_t>(std::strtol(item.c_str(), nullptr, 10));
  for (TableDefinition::Column& column : table.columns) {
    set_origin(column, numbers.contains(column.name));
    column.number = numbers[column.name];
  }
}

void read_designed(TableDefinition& table) {
  const auto seq = std::ranges::find(table.columns, "_seq", &TableDefinition::Column::name);
  if (seq == table.columns.end() || !seq->clauses.contains("COMMENT")) return;
  const std::string comment = sql::unquoted(seq->clauses.at("COMMENT"));
  if (!comment.starts_with(kDesignLabel)) return;
  seq->clauses.erase("COMMENT");
  table.designed = sql::split_list(std::string_view(comment).substr(kDesignLabel.size()));
}

// A table with no note has its owner and its stamp in its own comment.
void read_note(TableDefinition& table) {
  const auto version = std::ranges::find(table.columns, "_version", &TableDefinition::Column::name);
  std::string note;
  if (version != table.columns.end() && version->clauses.contains("COMMENT"))
    note = sql::unquoted(version->clauses.extract("COMMENT").mapped());
  const std::size_t label = note.find(kColumnsLabel);
  const bool has_note = note.starts_with(kOwnerPrefix) && label != std::string::npos;
  if (!has_note) note = sql::unquoted(table.clause("COMMENT"));
  if (note.starts_with(kOwnerPrefix)) table.owner = note.substr(0, note.find('.') + 1);
  if (!has_note) {
    if (!table.owner.empty()) table.stamp = trim(std::string_view(note).substr(table.owner.size()));
    return take_origins_from_places(table);
  }
  const std::size_t end = std::min(label, note.find(kAwaitsDraft));
  table.awaits_draft = end != label;
  if (const std::size_t begin = table.owner.size() + 1; begin < end)
    table.stamp = note.substr(begin, end - begin - 1);
  if (const std::size_t at = table.stamp.find(kHolderLabel); at != std::string::npos) {
    table.holder = table.stamp.substr(at + kHolderLabel.size());
    table.holder.erase(std::min(table.holder.find('.'), table.holder.size()));
  }
  take_origins_from_note(note.substr(label + kColumnsLabel.size()), table);
}

}  // namespace

TableDefinition TableDefinition::plain(const Layout& layout, std::string owner) {
  TableDefinition table;
  bool nullable_key = false;
  for (const Field& field : layout.all_fields()) {
    const Origin origin = is_reserved_column(field.name) ? Origin::kWalsift : Origin::kSource;
    table.columns.push_back({field.name, clickhouse_type(field.type), {}, origin, field.number});
    nullable_key |= field.type.nullable && layout.is_key(field);
  }
  table.columns.push_back({"_version",
                           "UInt128",
                           {{"MATERIALIZED", "bitShiftLeft(toUInt128(_lsn), 64) + _seq"}},
                           Origin::kWalsift});
  table.clauses = {
      {"ORDER BY", "(" + key_columns(layout) + ")"},
      {"SETTINGS", std::string(kDurableSettings) + (nullable_key ? ", allow_nullable_key = 1" : "")},
      {"COMMENT", sql::text(owner)}};
  table.owner = std::move(owner);
  apply_design(layout, table);
  return table;
}

TableDefinition TableDefinition::parse(std::string_view query) {
  TableDefinition table;
  const std::vector<sql::Token> parts = sql::tokens(query);
  const auto open = std::ranges::find(parts, "(", &sql::Token::text);
  const auto close =
      std::find_if(open, parts.end(), [](const sql::Token& t) { return t.depth == 0 && t.text == ")"; });
  if (close == parts.end()) return table;
  for (const std::string& text : sql::split_list({open->text.end(), close->text.begin()}))
    add_element(text, table);
  table.clauses = sql::split_clauses({close->text.end(), query.end()}, kTableClauses);
  table.clauses.erase("");
  read_note(table);
  read_designed(table);
  return table;
}

const TableDefinition::Column* TableDefinition::find(std::string_view name) const {
  const auto found = std::ranges::find(columns, name, &Column::name);
  return found == columns.end() ? nullptr : &*found;
}

std::string TableDefinition::clause(std::string_view keyword) const {
  const auto found = clauses.find(keyword);
  return found == clauses.end() ? "" : found->second;
}

void TableDefinition::number_columns(const Layout& layout) {
  for (Column& column : columns) {
    const auto field = std::ranges::find(layout.columns, column.name, &Field::name);
    set_origin(column, field != layout.columns.end());
    column.number = field != layout.columns.end() ? field->number : std::int16_t{0};
  }
}

std::string TableDefinition::note() const {
  std::vector<std::string> listed;
  for (const Column& column : columns) {
    if (column.origin == Origin::kSource)
      listed.push_back(fmt::format("{} {}", column.number, sql::name(column.name)));
  }
  return fmt::format("{} {}{}{}{}{}", owner, stamp, stamp.empty() ? "" : " ",
                     awaits_draft ? kAwaitsDraft : "", kColumnsLabel, sql::list(listed, std::identity()));
}

std::string_view TableDefinition::engine_arguments() const {
  return find(kHiddenFlag) != nullptr ? "_version, _walsift_hidden" : "_version, _is_deleted";
}

std::string TableDefinition::column_list() const {
  std::vector<std::string> lines;
  for (Column column : columns) {
    if (column.name == "_version") column.clauses["COMMENT"] = sql::text(note());
    if (column.name == "_seq" && !designed.empty())
      column.clauses["COMMENT"] = sql::text(std::string(kDesignLabel) + sql::list(designed, std::identity()));
    lines.push_back(sql::name(column.name) + " " + column.type +
                    join_clauses(column.clauses, kColumnClauses, ' '));
  }
  for (const Element& element : elements) lines.push_back(element.head + element.body);
  return "(\n  " + sql::list(lines, std::identity(), ",\n  ") + "\n)";
}

std::string TableDefinition::clause_list() const { return join_clauses(clauses, kTableClauses, '\n'); }

std::string without_low_cardinality(std::string type) {
  const std::size_t at = type.find(kLowCardinality);
  if (at == std::string::npos) return type;
  type.erase(at, kLowCardinality.size());
  const std::vector<sql::Token> inner = sql::tokens(std::string_view(type).substr(at));
  const auto close = std::ranges::find(inner, -1, &sql::Token::depth);
  if (close != inner.end()) type.erase(static_cast<std::size_t>(close->text.data() - type.data()), 1);
  return without_low_cardinality(std::move(type));
}

std::string default_value(const Field& field) {
  return fmt::format("defaultValueOfTypeName({})", sql::text(stored_type(field)));
}

std::string blank_value(const Field& field) {
  if (field.type.nullable) return default_value(field);
  if (is_timestamp(field.type.scalar)) return "_commit_ts";
  return field.type.scalar == Scalar::kDate ? "toDate32(_commit_ts)" : default_value(field);
}

}  // namespace walsift
