#include "catalog/catalog.h"

#include <algorithm>

namespace walsift {
namespace {

// While two relations swap files or TOAST tables, the other one may already have claimed the entry.
template <class Map>
void release(Map& claims, const typename Map::key_type& key, Oid claimant) {
  const auto found = claims.find(key);
  if (found != claims.end() && found->second == claimant) claims.erase(found);
}

}  // namespace

void Catalog::put(CatalogRow row) {
  erase(row);
  if (const auto* relation = std::get_if<ClassRow>(&row)) {
    // Temporary tables write no WAL, and their file numbers may collide with those of others.
    if (relation->persistence == 't') return;
    if (relation->file_number != Oid{}) by_file_[relation->file()] = relation->oid;
    if (relation->toast != Oid{}) served_[relation->toast] = relation->oid;
  } else if (const auto* index = std::get_if<IndexRow>(&row)) {
    served_[index->index] = index->relation;
  } else if (const auto* attribute = std::get_if<AttributeRow>(&row); attribute && attribute->number <= 0) {
    return;
  } else if (const auto* trigger = std::get_if<TriggerRow>(&row)) {
    if (!trigger->marks_citus_table() && !trigger->marks_hypertable()) return;
  } else if (const auto* constraint = std::get_if<ConstraintRow>(&row)) {
    if (!constraint->rules_out_null()) return;
  }
  std::visit(
      [&]<class Row>(Row& typed) {
        const RowKey key = typed.key();
        std::get<Rows<Row>>(rows_).emplace(key, std::move(typed));
      },
      row);
}

void Catalog::erase(const CatalogRow& row) {
  if (const auto* named = std::get_if<ClassRow>(&row)) {
    if (const auto* relation = find<ClassRow>(named->oid)) {
      release(by_file_, relation->file(), relation->oid);
      release(served_, relation->toast, relation->oid);
    }
  } else if (const auto* index = std::get_if<IndexRow>(&row)) {
    served_.erase(index->index);
  }
  std::visit([&]<class Row>(const Row& typed) { std::get<Rows<Row>>(rows_).erase(typed.key()); }, row);
}

void Catalog::note_system_files(const CatalogChange& change) {
  const auto* was = change.before_as<ClassRow>();
  const auto* is = change.after_as<ClassRow>();
  if (was && is && was->oid < kFirstUserOid && was->file() != is->file()) {
    system_files[was->file()] = was->oid;
    system_files[is->file()] = is->oid;
  }
}

void Catalog::apply(const CatalogChange& change) {
  note_system_files(change);
  // A doubt on a pg_class row may be about the relation's other rows, so it outlasts a change.
  const auto* changed = change.after_as<ClassRow>();
  const ClassRow* const current = changed != nullptr ? find<ClassRow>(changed->oid) : nullptr;
  const bool stays_unproven = current != nullptr && current->unproven;
  if (change.before) erase(*change.before);
  if (change.after) put(*change.after);
  if (stays_unproven) set_unproven(changed->oid, true);
}

bool Catalog::is_heap(const ClassRow& relation) const {
  if (relation.access_method == kHeapAccessMethod) return true;
  const auto* const method = find<AccessMethodRow>(relation.access_method);
  return method != nullptr && method->handler == AccessMethodRow::kHeapHandler;
}

const ClassRow* Catalog::relation_in(LocalFile file) const {
  const auto found = by_file_.find(file);
  return found == by_file_.end() ? nullptr : find<ClassRow>(found->second);
}

Oid Catalog::followed_catalog_in(LocalFile file) const {
  Oid owner{};
  if (const ClassRow* relation = relation_in(file)) {
    owner = relation->oid;
  } else if (const auto found = system_files.find(file); found != system_files.end()) {
    owner = found->second;
  }
  bool is_followed = false;
  for_each_catalog([&]<class Row>(const Row&) { is_followed |= Row::kOid == owner && follows<Row>(); });
  return is_followed ? owner : Oid{};
}

// A user's domain, range or composite type counts, whether or not a table has it.
bool Catalog::stores_values_of(std::span<const Oid> types) const {
  std::vector<Oid> with_arrays(types.begin(), types.end());
  for (const auto& [key, type] : all<TypeRow>()) {
    if (std::ranges::count(types, type.element) > 0) with_arrays.push_back(type.oid);
  }
  const auto is_such = [&](Oid type) { return std::ranges::count(with_arrays, type) > 0; };
  const auto is_stored_in = [&](const auto& each) {
    const AttributeRow& column = each.second;
    if (column.relation < kFirstUserOid || !is_such(column.type)) return false;
    const auto* const relation = find<ClassRow>(column.relation);
    return relation != nullptr && relation->kind != 'v' && relation->kind != 'f';
  };
  return std::ranges::any_of(all<AttributeRow>(), is_stored_in) ||
         std::ranges::any_of(all<TypeRow>(), [&](const auto& each) { return is_such(each.second.base); }) ||
         std::ranges::any_of(all<RangeRow>(), [&](const auto& each) { return is_such(each.second.subtype); });
}

Oid Catalog::table_of(Oid relation) const {
  // At most two steps: from the index of a TOAST table.
  for (int step = 0; step < 2; ++step) {
    const auto found = served_.find(relation);
    if (found != served_.end()) relation = found->second;
  }
  return relation;
}

// A schema or an enum may stand in for the relation.
void Catalog::set_unproven(Oid relation, bool unproven) {
  const auto mark = [&](auto& rows) {
    for (auto row = rows.lower_bound({relation}); row != rows.end() && row->first.owner == relation; ++row) {
      row->second.unproven = unproven;
    }
  };
  mark(std::get<Rows<ClassRow>>(rows_));
  mark(std::get<Rows<NamespaceRow>>(rows_));
  mark(std::get<Rows<EnumRow>>(rows_));
}

void Catalog::for_each_origin(const std::function<void(RowOrigin&)>& visit) {
  for_each_catalog([&]<class Row>(const Row&) {
    for (auto& [key, row] : std::get<Rows<Row>>(rows_)) visit(row);
  });
}

}  // namespace walsift
