#include "sink/export/table_layouts.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/option_names.h"
#include "sink/export/column_spelling.h"

namespace walsift {
namespace {

Table keyed_by(Table root, const std::vector<std::int16_t>& key) {
  root.key.clear();
  root.key_deferrable = false;
  for (const std::int16_t number : key)
    root.key.push_back(static_cast<std::size_t>(root.column(number) - root.columns.data()));
  return root;
}

std::vector<std::string> hashed_columns(const Designs& designs, const DesignTies& ties, const Table& table) {
  const TableDesign design = merged_design(designs, ties);
  std::vector<std::string> names;
  for (const Binding::ColumnName& tie : ties.columns) {
    const auto wish = std::ranges::find(design.columns, tie.name, &ColumnDesign::name);
    const Column* const column = table.column(tie.number);
    if (column != nullptr && wish != design.columns.end() && wish->hash == true)
      names.push_back(column->name);
  }
  return names;
}

}  // namespace

Layout TableLayouts::take(const Table& root) {
  const std::vector<std::int16_t> key = key_of(root);
  tables_.note_key(root.oid, key);
  if (!key.empty()) tables_.stand_ins().note_key(root);
  return with_key(root, key);
}

std::vector<std::int16_t> TableLayouts::key_of(const Table& root) const {
  std::vector<std::int16_t> numbers;
  if (root.key_deferrable || tables_.stand_ins().spoil_key(root)) return numbers;
  for (const std::size_t index : root.key) numbers.push_back(root.columns[index].number);
  return numbers;
}

Layout TableLayouts::with_key(const Table& root, const std::vector<std::int16_t>& key) {
  return designed(keyed_by(root, key));
}

Layout TableLayouts::designed(const Table& root) {
  tables_.note_as_string(root.oid, choice_.as_string(root, tables_.as_string(root.oid)));
  Layout layout = choice_.layout(root, tables_.as_string(root.oid), tables_.tie(root));
  return spelt(expiring_by(std::move(layout), tables_.expiring(root.oid)), root);
}

Layout TableLayouts::spelt(Layout layout, const Table& root) {
  if (keeping_hex_.contains(root.oid)) {
    keep_stored_bytes(layout, root);
  } else if (has_respelt_columns(layout, root)) {
    tables_.note_form(root, &LaterForms::prints_types);
    if (audience_ == Audience::kParquet) use_wkb(layout, root, tables_.as_string(root.oid));
  }
  return layout;
}

// For a table that an earlier run has exported, before its layout is made.
void TableLayouts::recall_spelling(const Table& root) {
  if (!tables_.forms(root.oid).prints_types &&
      has_respelt_columns(choice_.undesigned_layout(root, tables_.as_string(root.oid)), root))
    keeping_hex_.insert(root.oid);
}

std::optional<AlterStep> TableLayouts::find_redesign(const Table& root) {
  recall_spelling(root);
  if (choice_.designs() == nullptr && tables_.expiring(root.oid).empty()) return std::nullopt;
  const Table keyed = keyed_by(root, key_of(root));
  const Layout now = designed(keyed);
  const std::optional<Layout>& saved = tables_.all().at(root.oid).layout;
  Layout then = saved ? *saved : spelt(choice_.undesigned_layout(keyed, tables_.as_string(root.oid)), root);
  if (then.design.checksum == now.design.checksum && then.design.expiring == now.design.expiring &&
      std::ranges::equal(then.columns, now.columns, {}, &Field::hash, &Field::hash))
    return std::nullopt;
  then.marks_unknown = now.marks_unknown;
  if (choice_.designs() != nullptr)
    check_design_change(*choice_.designs(), tables_.tie(root), root, then, now);
  return AlterStep{std::move(then), now};
}

void TableLayouts::check_hashes_are_kept(const Table& relation) const {
  const Table& root = relation.root();
  if (choice_.designs() == nullptr || !tables_.destination(root.oid)) return;
  const auto is_shown = [&](const std::string& name) {
    const Column* const column = root.column_named(name);
    const Field* const field =
        column != nullptr ? tables_.destination(root.oid)->layout.find(column->number) : nullptr;
    return field != nullptr && field->hash.empty() &&
           std::ranges::count(tables_.tie(root).clear, column->number) == 0;
  };
  for (const Table* part = &relation; part->parent; part = part->parent.get()) {
    const DesignTies ties = without_borrowed(choice_.ties(*part, tables_.former_ties(part->oid)));
    for (const std::string& name : hashed_columns(*choice_.designs(), ties, *part)) {
      if (!is_shown(name)) continue;
      throw UsageError(
          worded("{}.{} is hashed, and is now a part of {}, for which <config> says neither hash = true nor "
                 "hash = false",
                 part->qualified_name(), name, root.qualified_name()),
          fmt::format("Give the design to {}.", root.qualified_name()));
    }
  }
}

}  // namespace walsift
