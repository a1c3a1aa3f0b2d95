#include "rows/tables/binder.h"

#include <algorithm>
#include <utility>

#include "rows/tables/likeness.h"
#include "rows/tables/renames.h"
#include "rows/tables/succession.h"

namespace walsift {
namespace {

std::shared_ptr<const Table> with_root(const Table& table, const std::shared_ptr<const Table>& root) {
  if (!table.parent) return root;
  auto changed = std::make_shared<Table>(table);
  changed->parent = with_root(*table.parent, root);
  return changed;
}

// Notes in `earlier` what the table had at the last commit.
template <class Holds>
void replace_holds(Oid table, const Holds& holds, std::map<Oid, Holds>& held, std::map<Oid, Holds>& earlier) {
  if (holds.empty() && !held.contains(table)) return;
  earlier.try_emplace(table, std::exchange(held[table], holds));
  if (holds.empty()) held.erase(table);
}

void lend_exclusions(const Table& original, const Table& table, Exclusions& held) {
  for (const Exclusion& exclusion : original.exclusions) {
    for (const std::int16_t number : exclusion.columns) {
      const Column* const theirs = original.column(number);
      const Column* const own = theirs != nullptr ? table.column_named(theirs->name) : nullptr;
      if (own == nullptr) continue;
      auto hold = std::ranges::find(held, exclusion.pattern, &Exclusion::pattern);
      if (hold == held.end())
        hold = held.insert(hold, {.pattern = exclusion.pattern, .columns = {kByLikeness}});
      hold->columns.insert(own->number);
    }
  }
}

}  // namespace

std::shared_ptr<const Table> Binder::table(Oid oid) {
  const BuiltTable* const found = builder_.table(oid);
  if (found == nullptr) {
    if (const auto last = versions_.extract(oid)) {
      bequeath(*last.mapped().bound);
      hold(oid, {});
      hold_exclusions(oid, {});
    }
    return nullptr;
  }
  if (!selection_.selector && !selection_.excluder && !selection_.renames) return found->table;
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
  if (selection_.selector) {
    const Bindings held = held_or_published(built);
    bound->bindings = selection_.selector->bind(*bound, held);
    succeed(*bound, held);
    hold(built.oid, bound->bindings);
    if (bound->parent && bound->is_bound() && !bound->root().is_bound()) lend_to_root(*bound);
  }
  if (selection_.renames) bound->earlier = selection_.renames->earlier_versions(*bound, catalog_);
  if (selection_.excluder) {
    const auto saved = excluded_.find(built.oid);
    Exclusions held = saved == excluded_.end() ? Exclusions{} : saved->second;
    if (knows_all_ && held.empty() && !versions_.at(built.oid).built) held = exclusions_by_likeness(built);
    for (const auto& version : bound->earlier) held = selection_.excluder->exclude(*version, held);
    bound->exclusions = selection_.excluder->exclude(*bound, held);
    hold_exclusions(built.oid, bound->exclusions);
  }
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

Exclusions Binder::exclusions_by_likeness(const Table& table) const {
  Exclusions held;
  for (auto each = excluded_.begin(); !table.parent && each != excluded_.end(); ++each) {
    const auto version = versions_.find(each->first);
    if (version == versions_.end() || !version->second.bound || version->second.bound->parent) continue;
    const Table& original = *version->second.bound;
    std::vector<std::string> names;
    for (const Column& column : original.columns) names.push_back(column.name);
    if (resembles(table, original.name, names)) lend_exclusions(original, table, held);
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

void Binder::hold(Oid table, const Bindings& bindings) { replace_holds(table, bindings, held_, earlier_); }

void Binder::hold_exclusions(Oid table, const Exclusions& exclusions) {
  replace_holds(table, exclusions, excluded_, excluded_earlier_);
}

std::vector<Oid> Binder::roll_back() {
  std::vector<Oid> tables;
  for (const auto& [oid, bindings] : std::exchange(earlier_, {})) {
    hold(oid, bindings);
    tables.push_back(oid);
  }
  for (const auto& [oid, exclusions] : std::exchange(excluded_earlier_, {})) {
    hold_exclusions(oid, exclusions);
    tables.push_back(oid);
  }
  commit();
  return tables;
}

}  // namespace walsift
