// What the schema tracker does at a run's start: it holds the export's tables against the source's.

#include <fmt/core.h>

#include <algorithm>

#include "base/option_names.h"
#include "catalog/timescale.h"
#include "sink/export/schema_tracker.h"

namespace walsift {
namespace {

bool is_inherited(const Binding& binding) { return binding.generation > 0; }

std::vector<std::int16_t> declared_key(const Table& root) {
  std::vector<std::int16_t> numbers;
  if (root.key_deferrable) return numbers;
  for (const std::size_t index : root.key) numbers.push_back(root.columns[index].number);
  return numbers;
}

bool needs_new_rows(const TableRegister& tables, Oid table, const AlterStep& redesign) {
  return !has_same_cells(redesign.before, redesign.after) || tables.would_expire(table, redesign.after);
}

}  // namespace

void SchemaTracker::require_tables(const DecodeStart& start) {
  commit_ = start.start;
  require_children(start);
  require_chunks(start);
  require_published(start);
  require_redesigned(start);
}

void SchemaTracker::require_redesigned(const DecodeStart& start) {
  if (choice_.designs() == nullptr) return;
  TableList lacking;
  std::set<Oid> seen;
  for (const TablePointer& table : start.selected) {
    const TablePointer& root = root_of(table);
    if (!tables_.is_live(root->oid) || is_covered(*root) || !seen.insert(root->oid).second) continue;
    const std::optional<AlterStep> step = layouts_.find_redesign(*root);
    if (step && needs_new_rows(tables_, root->oid, *step)) lacking.push_back(root);
  }
  if (!lacking.empty()) lack_at(commit_, lacking, std::string(kOtherCells));
}

// For a live table whose definition this run has not seen yet.
void SchemaTracker::adopt(const TablePointer& root) {
  if (!tables_.is_live(root->oid) || !definitions_.emplace(root->oid, root).second) return;
  if (tables_.destination(root->oid)) return;
  std::optional<AlterStep> redesign = layouts_.find_redesign(*root);
  if (redesign && needs_new_rows(tables_, root->oid, *redesign))
    lack_at(commit_, {root}, std::string(kOtherCells));
  follow_key(root);
  if (redesign) tables_.add_step(root->oid, std::move(*redesign), commit_);
  tables_.follow_designed_name(*root, commit_);
  tables_.set_layout(root->oid, layouts_.take(*root));
}

// The first release's catalogs do not tell which indexes are unique. So the source of a table's rows and the
// catalog that is followed may differ in its key. A key may also have been spoilt.
void SchemaTracker::follow_key(const TablePointer& root) {
  std::optional<std::vector<std::int16_t>> held = tables_.all().at(root->oid).key;
  const std::vector<std::int16_t> now = layouts_.key_of(*root);
  if (!held && !now.empty() && root->replica_identity != 0 && root->key != root->identity)
    lack_at(commit_, {root},
            fmt::format("the key by which {} was exported is not known", root->qualified_name()));
  if (!held && now.empty() && root->key_index == Oid{}) held = declared_key(*root);
  if (!held || *held == now) return;
  if (!std::ranges::all_of(*held, [&](std::int16_t number) { return root->column(number) != nullptr; }))
    lack(root, fmt::format("{} has lost a column of its key", root->qualified_name()));
  AlterStep step{layouts_.with_key(*root, *held), layouts_.take(*root)};
  if (step.before == step.after) return;
  if (step.after.key.empty() && tables_.addresses_moved(root->oid))
    lack(root, fmt::format("{} has no key now, and its rows have moved", root->qualified_name()));
  tables_.add_step(root->oid, std::move(step), commit_);
}

void SchemaTracker::require_children(const DecodeStart& start) {
  TableList lacking;
  for (const TablePointer& table : start.selected) {
    const auto saved = tables_.saved_bindings().find(table->oid);
    if (table->parent || !table->logged || std::ranges::none_of(table->bindings, is_inherited) ||
        is_covered(*table) ||
        (saved != tables_.saved_bindings().end() && std::ranges::any_of(saved->second, is_inherited))) {
      continue;
    }
    Table alone = *table;
    std::erase_if(alone.bindings, is_inherited);
    if (tables_.is_live(table->oid) && choice_.same_rows(alone, *table) &&
        choice_.same_columns(alone, *table))
      continue;
    lacking.push_back(table);
  }
  if (lacking.empty()) return;
  const Table& first = *lacking.front();
  lack_at(commit_, lacking,
          fmt::format("the entry '{}' covers inheritance children, and the export lacks the rows of {}",
                      std::ranges::find_if(first.bindings, is_inherited)->entry, first.qualified_name()));
}

// The first release took chunks for tables of their own.
void SchemaTracker::require_chunks(const DecodeStart& start) {
  for (const TablePointer& table : start.selected) {
    if (!is_chunk(*table) || is_covered(*table)) continue;
    const Oid root = table->parent->oid;
    if (tables_.is_live(root) && !tables_.forms(root).has_chunks) {
      lack_at(commit_, {table->parent},
              fmt::format("the export lacks the rows of the chunks of {}", table->parent->qualified_name()));
    }
  }
}

// A newer snapshot may show a publication to have a schema that the export has not followed.
void SchemaTracker::require_published(const DecodeStart& start) {
  TableList lacking;
  for (const TablePointer& table : start.selected) {
    if (!table->parent && is_exportable(*table) && !tables_.all().contains(table->oid) &&
        !is_scratch(*table) && std::ranges::any_of(table->bindings, &Binding::published)) {
      lacking.push_back(table);
    }
  }
  if (lacking.empty()) return;
  lack_at(commit_, lacking,
          fmt::format("{} is published, and the export lacks its rows", lacking.front()->qualified_name()));
}

void SchemaTracker::begin(const DecodeStart& start, bool replace) {
  commit_ = replace ? Lsn{start.start.value - 1} : start.start;
  for (const TablePointer& table : start.tables) {
    if (!replace && table->bindings.empty()) tables_.drop_bindings(table->oid);
  }
  for (const TablePointer& table : start.selected) {
    tables_.note_bindings(*table);
    if (table->parent) parents_[table->oid] = table->parent->oid;
    const TablePointer& root = root_of(table);
    if (definitions_.contains(root->oid) || !is_exportable(*root) ||
        (replace ? is_scratch(*root) : is_covered(*root)))
      continue;
    if (replace || !tables_.is_live(root->oid)) {
      tables_.create(*root, {layouts_.take(*root), replace}, commit_);
      if (!replace) tables_.note_later_versions(root->oid);  // it may go on from an earlier export's
    }
    adopt(root);
  }
  join_chunks(start, replace);
  claim_names(start, replace);
  tables_.end_beginning();
}

void SchemaTracker::join_chunks(const DecodeStart& start, bool replace) {
  for (const TablePointer& table : start.selected) {
    if (!is_chunk(*table) || !tables_.is_live(table->parent->oid) || (!replace && is_covered(*table)))
      continue;
    tables_.note_form(*table->parent, &LaterForms::has_chunks);
    if (tables_.is_live(table->oid)) tables_.retire(table->oid, true, commit_);
  }
}

void SchemaTracker::claim_names(const DecodeStart& start, bool replace) {
  for (const TablePointer& table : start.selected) {
    if (table->parent || !tables_.is_live(table->oid)) continue;
    if (replace) tables_.claim_name(*table, commit_);
    if (!replace && !is_covered(*table)) tables_.follow_designed_name(*table, commit_);
  }
  tables_.pass_names_on(commit_);
}

}  // namespace walsift
