#include "rows/tables/binder.h"

#include <algorithm>
#include <utility>

#include "rows/tables/succession.h"

namespace walsift {
namespace {

std::shared_ptr<const Table> with_root(const Table& table, const std::shared_ptr<const Table>& root) {
  if (!table.parent) return root;
  auto changed = std::make_shared<Table>(table);
  changed->parent = with_root(*table.parent, root);
  return changed;
}

}  // namespace

std::shared_ptr<const Table> Binder::table(Oid oid) {
  const BuiltTable* const found = builder_.table(oid);
  if (found == nullptr) {
    if (const auto last = versions_.extract(oid)) {
      bequeath(*last.mapped().bound);
      hold(oid, {});
    }
    return nullptr;
  }
  if (!selection_.selector) return found->table;
  // The builder makes a new version of a table whenever it makes one of its parent.
  const std::shared_ptr<const Table> built = found->table;
  if (versions_[oid].built != built) {
    const bool is_change = versions_[oid].built != nullptr;
    versions_[oid] = {built, bind(*built)};
    if (is_change) bequeath(*versions_[oid].bound);
  }
  return versions_[oid].bound;
}

std::shared_ptr<const Table> Binder::bind(const Table& built) {
  auto bound = std::make_shared<Table>(built);
  if (bound->parent) bound->parent = table(bound->parent->oid);
  for (auto& parent : bound->inherits) parent = table(parent->oid);
  const Bindings held = held_or_published(built);
  bound->bindings = selection_.selector->bind(*bound, held);
  succeed(*bound, held);
  hold(built.oid, bound->bindings);
  if (bound->parent && bound->is_bound() && !bound->root().is_bound()) lend_to_root(*bound);
  return bound;
}

Bindings Binder::held_or_published(const Table& table) const {
  const auto saved = held_.find(table.oid);
  Bindings held = saved == held_.end() ? Bindings{} : saved->second;
  const auto schema = selection_.schemas.find(catalog_.find<ClassRow>(table.oid)->schema);
  if (schema == selection_.schemas.end() || !is_publishable(table)) return held;
  for (const Binding& binding : schema->second) {
    const auto is_it = [&](const Binding& each) { return each.entry == binding.entry && each.published; };
    if (std::ranges::none_of(held, is_it)) held.push_back(binding);
  }
  return held;
}

void Binder::succeed(Table& table, const Bindings& held) const {
  const auto legacies = held_.find(kLegacies);
  if (legacies == held_.end()) return;
  for (Binding& binding : table.bindings) {
    const auto is_it = [&](const Binding& each) { return each.is_own() && each.entry == binding.entry; };
    if (!binding.is_own() || std::ranges::any_of(held, is_it)) continue;
    if (std::ranges::count(selection_.selector->entries_naming(table.schema, table.name), binding.entry) > 0)
      take_legacy(binding, table, legacies->second);
  }
}

void Binder::bequeath(const Table& table) {
  if (table.bindings.empty()) return;
  Bindings legacies = held_.contains(kLegacies) ? held_.at(kLegacies) : Bindings{};
  if (leave_legacies(table, legacies)) hold(kLegacies, legacies);
}

// A partition's rows are exported as its root's, which must not have more columns than it was asked for.
void Binder::lend_to_root(Table& partition) {
  std::shared_ptr<const Table>& root = versions_.at(partition.root().oid).bound;
  if (root->bindings.empty()) {
    auto shaped = std::make_shared<Table>(*root);
    shaped->bindings = selection_.selector->lend(partition, *root);
    hold(root->oid, shaped->bindings);
    root = std::move(shaped);
  }
  partition.parent = with_root(*partition.parent, root);
}

void Binder::hold(Oid table, const Bindings& bindings) {
  if (bindings.empty() && !held_.contains(table)) return;
  earlier_.try_emplace(table, std::exchange(held_[table], bindings));
  if (bindings.empty()) held_.erase(table);
}

std::vector<Oid> Binder::roll_back() {
  std::vector<Oid> tables;
  for (const auto& [oid, bindings] : std::exchange(earlier_, {})) {
    hold(oid, bindings);
    tables.push_back(oid);
  }
  commit();
  return tables;
}

}  // namespace walsift
