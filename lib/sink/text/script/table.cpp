#include "sink/text/script/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/terminal.h"
#include "pg/sql_quoting.h"
#include "sink/text/copy_text.h"

namespace walsift {
namespace {

constexpr std::size_t kScriptPiece = 256 << 10;

std::string literal(std::string_view text) {
  Buffer out;
  append_sql_string(out, text);
  return std::string(out.text());
}

std::string array_of(const std::vector<std::string>& rows) {
  return rows.empty() ? "'{}'" : fmt::format("ARRAY[\n  {}]", fmt::join(rows, ",\n  "));
}

void collect_labels(const Type& type, std::map<Oid, std::string>& labels) {
  labels.insert(type.labels.begin(), type.labels.end());
  if (type.element) collect_labels(*type.element, labels);
  for (const Type::Field& field : type.fields) {
    if (field.type) collect_labels(*field.type, labels);
  }
}

}  // namespace

ScriptTable::ScriptTable(const FoldedTable& folded, bool is_emptied, const ScriptOptions& options)
    : folded_(folded),
      undo_(options.undo),
      checks_values_(options.on_conflict != OnConflict::kOverwrite),
      uses_(folded.columns().size()) {
  effect_.truncated = is_emptied ? 1 : 0;
  for (std::size_t i = 0; i < uses_.size(); ++i) uses_[i].named = folded.is_key(i);
  FoldedRow row;
  for (std::size_t index = 0; index < folded.size(); ++index) {
    folded.read(index, row);
    if (const Action action = action_of(row); action != Action::kNone) survey(row, action);
  }
}

ScriptTable::Action ScriptTable::action_of(const FoldedRow& row) const {
  if (row.existed != row.exists) return row.exists != undo_ ? Action::kInsert : Action::kDelete;
  const bool changes = std::ranges::any_of(row.fields, &FoldedRow::Field::changed);
  return row.exists && (changes || (row.interrupted != 0 && checks_values_)) ? Action::kUpdate
                                                                             : Action::kNone;
}

ScriptTable::Need ScriptTable::need(Action action, bool is_new, std::size_t i,
                                    const FoldedRow::Field& field) const {
  if (action == Action::kInsert) return is_new ? Need::kValue : Need::kNothing;
  if (is_new) {
    return action == Action::kUpdate && (field.changed() || folded_.is_key(i)) ? Need::kValue
                                                                               : Need::kNothing;
  }
  if (folded_.identifies(i)) return Need::kValue;
  return checks_values_ && (action == Action::kDelete || field.changed()) ? Need::kCheck : Need::kNothing;
}

const Cell& ScriptTable::cell(const FoldedRow::Field& field, bool is_new) const {
  return is_new == undo_ ? field.before() : field.last;
}

void ScriptTable::survey(const FoldedRow& row, Action action) {
  effect_.inserted += action == Action::kInsert ? 1 : 0;
  effect_.updated += action == Action::kUpdate ? 1 : 0;
  effect_.deleted += action == Action::kDelete ? 1 : 0;
  unchecked_rows_ += unchecked_column(row, action) ? 1 : 0;
  for (std::size_t i = 0; i < uses_.size(); ++i) {
    const FoldedRow::Field& field = row.fields[i];
    uses_[i].updated |= action == Action::kUpdate && field.changed();
    for (const bool is_new : {false, true}) {
      const Need needed = need(action, is_new, i, field);
      uses_[i].named |= needed != Need::kNothing;
      if (needed == Need::kValue) cell(field, is_new).require_field(table(), folded_.column(i), row.lsn);
      if (needed != Need::kNothing && cell(field, is_new).kind() == Cell::Kind::kField)
        escaped_bytes_ =
            std::max(escaped_bytes_, escaped_bytes_in(cell(field, is_new).field(), *folded_.column(i).type));
    }
  }
}

std::optional<std::size_t> ScriptTable::unchecked_column(const FoldedRow& row, Action action) const {
  for (std::size_t i = 0; i < uses_.size(); ++i) {
    const FoldedRow::Field& field = row.fields[i];
    if (need(action, false, i, field) == Need::kCheck && cell(field, false).kind() != Cell::Kind::kField)
      return i;
  }
  return std::nullopt;
}

std::string ScriptTable::note(const FoldedRow& row, Action action) const {
  if (row.interrupted != 0 && checks_values_) {
    const auto column = std::ranges::find(table().columns, row.interrupted, &Column::number);
    if (column != table().columns.end()) return column->name + " was also changed between the chosen changes";
  }
  const std::optional<std::size_t> unchecked = unchecked_column(row, action);
  return unchecked ? folded_.column(*unchecked).name + " cannot be checked, as its expected value is unknown"
                   : "";
}

std::string ScriptTable::declaration(std::size_t number) const {
  std::vector<std::string> columns;
  std::map<Oid, std::string> labels;
  for (std::size_t i = 0; i < uses_.size(); ++i) {
    if (!uses_[i].named) continue;
    const Column& column = folded_.column(i);
    columns.push_back(fmt::format("[{}, '{}', '{}', {}, '{}', '{}', '{}']", literal(column.name),
                                  column.number, folded_.columns()[i] + 1, literal(column.type->name),
                                  column.typmod, folded_.is_key(i) ? "key" : "",
                                  uses_[i].updated ? "updated" : ""));
    collect_labels(*column.type, labels);
  }
  std::vector<std::string> label_rows;
  label_rows.reserve(labels.size());
  for (const auto& [oid, label] : labels)
    label_rows.push_back(fmt::format("['{}', {}]", raw(oid), literal(label)));
  return fmt::format(
      "\n-- {}: {}\nCALL pg_temp.walsift_declare({}, {}, {}, '{}', {}, {}, {}, {}, {}, {}, {});\n",
      printable(table().qualified_name()), effect_.text(), number, literal(table().schema),
      literal(table().name), raw(table().oid), table().slots.size(), effect_.inserted, effect_.updated,
      effect_.deleted, effect_.truncated > 0, array_of(columns), array_of(label_rows));
}

void ScriptTable::write(std::size_t number, std::size_t first_row, File& out) const {
  std::string text = declaration(number) + fmt::format("COPY pg_temp.walsift_{} FROM stdin;\n", number);
  FoldedRow row;
  for (std::size_t index = 0; index < folded_.size(); ++index) {
    folded_.read(index, row);
    const Action action = action_of(row);
    if (action == Action::kDelete || action == Action::kUpdate)
      append_line(row, action, false, first_row + index, text);
    if (action == Action::kInsert || action == Action::kUpdate)
      append_line(row, action, true, first_row + index, text);
    if (text.size() < kScriptPiece) continue;
    out.write(to_bytes(text));
    text.clear();
  }
  text += "\\.\n";
  if (escaped_bytes_ != EscapedBytes::kNone)
    text += require_encoding(escaped_bytes_, *folded_.column(0).type->encoding);
  out.write(to_bytes(text));
}

void ScriptTable::append_line(const FoldedRow& row, Action action, bool is_new, std::size_t number,
                              std::string& out) const {
  out += '\\';
  out += std::string_view(action == Action::kUpdate ? "<>" : "-+")[is_new ? 1 : 0];
  out += '\t';
  out += std::to_string(number);
  out += action == Action::kUpdate ? "\t" : "\t\\N";
  for (std::size_t i = 0; action == Action::kUpdate && i < uses_.size(); ++i) {
    if (uses_[i].named) out += row.fields[i].changed() ? '1' : '0';
  }
  const std::string why = action == Action::kUpdate && is_new ? "" : note(row, action);
  out += why.empty() ? "\t\\N" : "\t";
  Buffer field;
  append_copy_field(field, why);
  out += field.text();
  for (std::size_t i = 0; i < uses_.size(); ++i) {
    if (!uses_[i].named) continue;
    const Cell& value = cell(row.fields[i], is_new);
    const bool is_given =
        need(action, is_new, i, row.fields[i]) != Need::kNothing && value.kind() == Cell::Kind::kField;
    out += '\t';
    out += is_given ? value.field() : "\\N";
  }
  out += '\n';
}

}  // namespace walsift
