#include "rows/tables/schema.h"

#include <algorithm>
#include <ranges>

namespace walsift {
namespace {

Oid parent_of(const Table& table) { return table.parent ? table.parent->oid : Oid{}; }

std::shared_ptr<const Table> with_parent(const Table& table, std::shared_ptr<const Table> parent) {
  auto changed = std::make_shared<Table>(table);
  changed->parent = std::move(parent);
  return changed;
}

// As when a table comes to inherit from a selected one. A partition's change is that of its parent.
bool changes_selection(const TableTransition& transition) {
  const Table& after = *transition.after.table;
  if (transition.before.selected != transition.after.selected) return true;
  const Table& before = *transition.before.table;
  return transition.after.selected && !after.parent &&
         (before.bindings != after.bindings || before.exclusions != after.exclusions);
}

// Each step changes one thing, so that a consumer can take them one by one.
std::vector<Notice> steps_of(const TableTransition& transition) {
  const std::shared_ptr<const Table>& before = transition.before.table;
  const std::shared_ptr<const Table>& after = transition.after.table;
  std::vector<Notice> steps;
  const auto step = [&](DdlAction action, std::shared_ptr<const Table> result) {
    steps.push_back({.action = action,
                     .before = steps.empty() ? before : steps.back().after,
                     .after = std::move(result)});
  };
  if (!before || !after) {
    step(after ? DdlAction::kCreate : DdlAction::kDrop, after);
    return steps;
  }
  if (before->name != after->name || before->schema != after->schema) {
    auto renamed = std::make_shared<Table>(*before);
    renamed->name = after->name;
    renamed->schema = after->schema;
    if (parent_of(*before) == parent_of(*after)) renamed->bindings = after->bindings;
    step(DdlAction::kRename, renamed);
  }
  if (!same_shape(*before, *after)) step(DdlAction::kAlter, with_parent(*after, before->parent));
  if (parent_of(*before) != parent_of(*after)) {
    if (before->parent) step(DdlAction::kDetach, with_parent(*after, nullptr));
    if (after->parent) step(DdlAction::kAttach, after);
  }
  if (steps.empty() && changes_selection(transition)) step(DdlAction::kAlter, after);
  return steps;
}

}  // namespace

Schema::Schema(Catalog& catalog, const Selection& selection, BindingsByTable held, ExclusionsByTable excluded)
    : catalog_(catalog),
      selection_(selection),
      builder_(catalog),
      binder_(catalog, builder_, selection, std::move(held), std::move(excluded)) {
  for (const auto& [key, relation] : catalog.all<ClassRow>()) {
    if (is_user_table(relation)) known_[relation.oid] = build(relation.oid);
  }
  commit();
}

const KnownTable* Schema::find(Oid oid) const {
  const auto found = known_.find(oid);
  return found == known_.end() ? nullptr : &found->second;
}

std::vector<KnownTable> Schema::all() const {
  std::vector<KnownTable> tables;
  tables.reserve(known_.size());
  for (const auto& [oid, known] : known_) tables.push_back(known);
  std::ranges::sort(tables, {}, [](const KnownTable& known) { return known.table->oid; });
  return tables;
}

// Each name must be that of a proven table. Partitions and children may come and go unseen.
bool Schema::selection_is_certain() const {
  if (!selection_.literal_count) return false;
  std::size_t certain = 0;
  for (const auto& [oid, known] : known_) {
    const Table& table = *known.table;
    if (!known.selected) continue;
    if (table.kind == 'p' || !std::ranges::all_of(table.bindings, &Binding::is_own)) return false;
    const auto* const relation = catalog_.find<ClassRow>(oid);
    if ((relation == nullptr || relation->may_have_children) && selection_.selector->covers_children(table))
      return false;
    const bool has_name = !selection_.selector->entries_naming(table.schema, table.name).empty();
    certain += known.proven && !table.parent && has_name ? 1 : 0;
  }
  return selection_.literal_count == certain;
}

KnownTable Schema::build(Oid oid) {
  std::shared_ptr<const Table> table = binder_.table(oid);
  if (!table) return {};
  const bool selected = !table->holds_batches && selection_.selects(*table);
  return {std::move(table), selected, builder_.table(oid)->provenance.proven};
}

void Schema::touch(Oid owner) {
  // A parent comes before its partitions.
  std::vector<Oid> tables = {owner};
  std::ranges::copy(builder_.forget(owner), std::back_inserter(tables));
  for (const Oid oid : tables) {
    const auto* relation = catalog_.find<ClassRow>(oid);
    const bool is_table = known_.contains(oid) || (relation != nullptr && is_user_table(*relation));
    if (is_table && unsettled_set_.insert(oid).second) unsettled_.push_back(oid);
  }
}

void Schema::apply(CatalogChange change) {
  catalog_.apply(change);
  touch(std::visit([](const auto& row) { return row.key().owner; }, change.row()));
  if (builder_.follow_names(change)) touch(Provenance::kAllNames);
  applied_.push_back(std::move(change));
}

void Schema::set_unproven(Oid relation, bool unproven) {
  catalog_.set_unproven(relation, unproven);
  touch(relation);
}

std::vector<TableTransition> Schema::settle() {
  std::vector<TableTransition> transitions;
  for (const Oid oid : unsettled_) {
    KnownTable after = build(oid);
    KnownTable before = std::exchange(known_[oid], after);
    if (!after.table) known_.erase(oid);
    if (before.table || after.table) transitions.push_back({std::move(before), std::move(after)});
  }
  unsettled_.clear();
  unsettled_set_.clear();
  return transitions;
}

void Schema::commit() {
  applied_.clear();
  binder_.commit();
}

void Schema::roll_back() {
  for (const Oid oid : binder_.roll_back()) touch(oid);
  const std::vector<CatalogChange> changes = std::exchange(applied_, {});
  for (const CatalogChange& change : std::views::reverse(changes)) apply(change.reversed());
  settle();
  commit();
}

std::vector<Notice> describe(const TableTransition& transition) {
  const std::shared_ptr<const Table>& before = transition.before.table;
  const std::shared_ptr<const Table>& after = transition.after.table;
  std::vector<Notice> steps = steps_of(transition);
  if (steps.empty()) return steps;
  steps.back().after = after;
  // The selection changes with the name or the parent: at the first step or at the last.
  const bool changes_first = !before || !after || parent_of(*before) == parent_of(*after);
  for (Notice& notice : steps) {
    notice.selected_before = notice.selected_after =
        changes_first ? transition.after.selected : transition.before.selected;
  }
  steps.front().selected_before = transition.before.selected;
  steps.back().selected_after = transition.after.selected;
  return steps;
}

}  // namespace walsift
