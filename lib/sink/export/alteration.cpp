#include "sink/export/alteration.h"

#include <algorithm>

#include "sink/columnar/cell_text.h"
#include "sink/columnar/cell_writer.h"

namespace walsift {
namespace {

const Column* find_number(const Table& table, std::int16_t number) {
  const auto found = std::ranges::find(table.columns, number, &Column::number);
  return found == table.columns.end() ? nullptr : &*found;
}

AlterStep::Relabel renamed_labels(const Type& before, const Type& after) {
  AlterStep::Relabel relabel;
  for (const auto& [oid, label] : before.labels) {
    const auto found = after.labels.find(oid);
    if (found == after.labels.end() || found->second == label) continue;
    relabel.from.push_back(label);
    relabel.to.push_back(found->second);
  }
  return relabel;
}

// For a type that a design has chosen: any other would hold other values, and leave others to `_exact`.
bool holds_alike(const Field& before, const Field& after) {
  ColumnType type = before.type;
  if (!before.chosen && after.type.nullable) type.nullable = true;
  return type == after.type;
}

// False if the exported values cannot be brought up to date.
bool carry_over(const Field& before, const Field& after, const Type& old_type, const Type& new_type,
                AlterStep& step) {
  if (before.hash != after.hash || before.stored_as != after.stored_as) return false;
  if (!after.hash.empty()) return prints_alike(old_type, new_type);
  if (before.chosen || after.chosen) return holds_alike(before, after) && prints_alike(old_type, new_type);
  if (!converts_exactly(before.type, after.type)) return false;
  if (before.type.scalar != Scalar::kText) return true;
  const bool is_array = after.type.shape == Shape::kArray;
  const Type& from = is_array ? *old_type.element : old_type;
  const Type& to = is_array ? *new_type.element : new_type;
  if (from.kind != TypeKind::kEnum || to.kind != TypeKind::kEnum) return prints_alike(from, to);
  AlterStep::Relabel relabel = renamed_labels(from, to);
  relabel.column = after.number;
  if (!relabel.from.empty()) step.relabels.push_back(std::move(relabel));
  return true;
}

// The default goes the way of any other value, so that old and new rows agree.
AlterStep::Fill fill_with_default(const Field& field, const Column& column, Audience audience) {
  const CellWriter writer(*column.type, field, audience);
  AlterStep::Fill fill{.column = field.number};
  ColumnData data;
  Buffer text;
  if (!writer.append(column.missing.value(), data)) {
    writer.append_exact_text(column.missing.value(), text);
    fill.exact = text.text();
  }
  CellWalker cells(data.values, field.type.width());
  for (std::size_t i = 0; i < (field.type.shape == Shape::kArray ? data.elements : 1); ++i) {
    text.clear();
    append_cell_text(field.type, cells.next(), text);
    const bool is_null = field.type.nullable && data.nulls.data()[i] != 0;
    fill.cells.push_back(is_null ? std::nullopt : std::optional(std::string(text.text())));
  }
  return fill;
}

void add_fill(AlterStep::Fill fill, const Table& relation, std::vector<AlterStep::Fill>& fills) {
  auto same = std::ranges::find_if(fills, [&](const AlterStep::Fill& other) {
    return other.column == fill.column && other.cells == fill.cells && other.exact == fill.exact;
  });
  if (same == fills.end()) same = fills.insert(same, std::move(fill));
  if (relation.parent) same->relations.push_back(relation.oid);
}

bool holds_null(const ColumnType& type, Audience audience) {
  return type.shape == Shape::kArray ? audience == Audience::kParquet : type.nullable;
}

// Each partition has defaults of its own; the partitioned table has none.
void add_fills(const AlteredRelation& relation, const Table& root, Audience audience,
               Alteration& alteration) {
  for (const Column& column : relation.after->columns) {
    if (find_number(*relation.before, column.number) != nullptr) continue;
    const auto in_root = std::ranges::find(root.columns, column.name, &Column::name);
    const Field* const field =
        in_root == root.columns.end() ? nullptr : alteration.step.after.find(in_root->number);
    if (field == nullptr) continue;
    const bool is_null = column.missing.state == Value::State::kNull;
    if (column.missing.state == Value::State::kUnknown) {
      alteration.outdated_column = field->name;
    } else if (!is_null || (!column.not_null && !holds_null(field->type, audience))) {
      add_fill(fill_with_default(*field, column, audience), *relation.after, alteration.step.fills);
    }
  }
}

}  // namespace

bool prints_alike(const Type& before, const Type& after) {
  const auto both_alike = [](const auto& a, const auto& b) { return a && b ? prints_alike(*a, *b) : a == b; };
  return before.kind == after.kind && renamed_labels(before, after).from.empty() &&
         both_alike(before.element, after.element) &&
         std::ranges::equal(before.fields, after.fields, both_alike, &Type::Field::type, &Type::Field::type);
}

bool Alteration::keys_by_new_column() const {
  return std::ranges::any_of(step.after.key, [&](std::size_t index) {
    return step.before.find(step.after.columns[index].number) == nullptr;
  });
}

Alteration compare_definitions(AlterStep step, const Table& before, const Table& after,
                               const std::map<Oid, AlteredRelation>& relations, Audience audience) {
  Alteration result{.step = std::move(step)};
  for (const Field& field : result.step.after.columns) {
    const Column* const old_column = find_number(before, field.number);
    if (old_column == nullptr) continue;
    const Field* const old_field = result.step.before.find(field.number);
    if (old_field == nullptr || !carry_over(*old_field, field, *old_column->type,
                                            *find_number(after, field.number)->type, result.step)) {
      result.outdated_column = field.name;
    }
  }
  for (const auto& [oid, relation] : relations) add_fills(relation, after, audience, result);
  return result;
}

bool can_copy(const Layout& from, const Layout& to) {
  return std::ranges::all_of(to.columns, [&](const Field& field) {
    const auto found = std::ranges::find(from.columns, field.name, &Field::name);
    if (found == from.columns.end() || found->hash != field.hash || found->stored_as != field.stored_as)
      return false;
    if (found->chosen || field.chosen) return holds_alike(*found, field);
    return found->type.scalar == field.type.scalar && converts_exactly(found->type, field.type);
  });
}

}  // namespace walsift
