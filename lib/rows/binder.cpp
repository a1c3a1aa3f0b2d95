#include "rows/binder.h"

#include <utility>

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
    if (versions_.erase(oid) != 0) hold(oid, {});
    return nullptr;
  }
  if (selector_ == nullptr) return found->table;
  // The builder makes a new version of a table whenever it makes one of its parent.
  const std::shared_ptr<const Table> built = found->table;
  if (versions_[oid].built != built) versions_[oid] = {built, bind(*built)};
  return versions_[oid].bound;
}

std::shared_ptr<const Table> Binder::bind(const Table& built) {
  auto bound = std::make_shared<Table>(built);
  if (bound->parent) bound->parent = table(bound->parent->oid);
  for (auto& parent : bound->inherits) parent = table(parent->oid);
  const auto held = held_.find(built.oid);
  bound->bindings = selector_->bind(*bound, held == held_.end() ? Bindings{} : held->second);
  hold(built.oid, bound->bindings);
  if (bound->parent && bound->is_bound() && !bound->root().is_bound()) lend_to_root(*bound);
  return bound;
}

// A partition's rows are exported as its root's, which must not have more columns than it was asked for.
void Binder::lend_to_root(Table& partition) {
  std::shared_ptr<const Table>& root = versions_.at(partition.root().oid).bound;
  if (root->bindings.empty()) {
    auto shaped = std::make_shared<Table>(*root);
    shaped->bindings = selector_->lend(partition, *root);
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
