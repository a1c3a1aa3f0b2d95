#include "catalog/table_builder.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/cursor.h"
#include "base/error.h"
#include "catalog/timescale.h"

namespace walsift {
namespace {

constexpr int kMaxPartitionDepth = 100;

// A one-dimensional array with no nulls, behind its varlena header:
//   | ndim | data offset | element type | count | lower bound | element
std::string only_element(Bytes array, Storage storage) {
  ByteCursor in(array);
  in.skip(20, "the array header of a column's default");
  const Bytes element = ValueWalker(in.rest()).next(storage);
  if (storage.length != -1) return std::string(as_text(element));
  if (is_toast_pointer(element)) throw Error("a column's default is stored out of line");
  Arena scratch;
  return std::string(as_text(varlena_payload(element, scratch)));
}

Column::Default default_of(const MissingValue& missing, Storage storage, const TypeBuilder& types) {
  switch (missing.form) {
    case MissingValue::Form::kStoredArray:
      return {Value::State::kStored, only_element(to_bytes(missing.bytes), storage)};
    case MissingValue::Form::kStoredElement:
      if (storage.length > 0 && missing.bytes.size() != static_cast<std::size_t>(storage.length)) {
        throw Error("a column's default does not fit its type", "Take a new snapshot.");
      }
      return {Value::State::kStored, missing.bytes};
    case MissingValue::Form::kPrintedElement: return {Value::State::kPrinted, types.utf8(missing.bytes)};
    case MissingValue::Form::kNone: break;
  }
  return {};
}

bool same_type(const std::shared_ptr<const Type>& a, const std::shared_ptr<const Type>& b) {
  if (a == b || !a || !b) return a == b;
  const auto same_field = [](const Type::Field& x, const Type::Field& y) {
    return x.name == y.name && same_type(x.type, y.type);
  };
  return a->oid == b->oid && a->name == b->name && a->labels == b->labels &&
         same_type(a->element, b->element) && std::ranges::equal(a->fields, b->fields, same_field);
}

bool same_column(const Column& a, const Column& b) {
  return a.name == b.name && a.number == b.number && same_type(a.type, b.type) && a.typmod == b.typmod &&
         a.collation == b.collation && a.not_null == b.not_null && a.identity == b.identity &&
         a.generated == b.generated;
}

// A deferrable key does not serve.
void add_identity(Table& table, const ClassRow& relation, const Catalog& catalog, Provenance& provenance) {
  table.replica_identity = relation.replica_identity;
  for (const auto& [key, index] : catalog.parts<IndexRow>(table.oid)) {
    const bool serves = relation.replica_identity == 'd'
                            ? index.primary
                            : relation.replica_identity == 'i' && index.replica_identity;
    if (serves) provenance.add(index);
    for (std::size_t i = 0;
         serves && index.immediate && i < index.columns.size() && std::cmp_less(i, index.key_count); ++i) {
      if (const Column* const column = table.column(index.columns[i]))
        table.identity.push_back(static_cast<std::size_t>(column - table.columns.data()));
    }
  }
}

bool is_never_null(const Catalog& catalog, const Table& table, std::int16_t number, Provenance& provenance) {
  const Column* const column = table.column(number);
  if (column == nullptr || !column->not_null) return false;
  if (catalog.major < 18 || column->identity != 0) return true;
  for (const auto& [key, constraint] : catalog.parts<ConstraintRow>(table.oid)) {
    if (constraint.column.number != number) continue;
    provenance.add(constraint);
    return true;
  }
  return false;
}

// The choice goes by columns alone, so that REINDEX CONCURRENTLY does not change it.
const IndexRow* best_unique_index(const Catalog& catalog, const Table& table, Provenance& provenance) {
  const IndexRow* best = nullptr;
  std::tuple<bool, std::size_t, std::vector<std::int16_t>> best_rank;
  for (const auto& [key, index] : catalog.parts<IndexRow>(table.oid)) {
    if (!index.unique || !index.valid || !index.immediate || index.partial.value) continue;
    std::vector<std::int16_t> columns = index.columns;
    columns.resize(std::min(columns.size(), static_cast<std::size_t>(index.key_count)));
    const auto suits = [&](std::int16_t number) {
      return std::ranges::count(columns, number) == 1 && is_never_null(catalog, table, number, provenance);
    };
    if (!std::ranges::all_of(columns, suits)) continue;
    const auto is_risky = [&](std::int16_t number) { return may_not_fit(*table.column(number)); };
    auto rank = std::tuple(std::ranges::any_of(columns, is_risky), columns.size(), columns);
    if (best != nullptr && best_rank <= rank) continue;
    best = &index;
    best_rank = std::move(rank);
  }
  return best;
}

}  // namespace

bool is_user_table(const ClassRow& relation) {
  return relation.oid >= kFirstUserOid && relation.rewrites == Oid{} &&
         (relation.kind == 'r' || relation.kind == 'm' || relation.kind == 'p');
}

bool may_not_fit(const Column& column) {
  const TypeKind kind = column.type->kind;
  return kind == TypeKind::kDate || kind == TypeKind::kTimestamp || kind == TypeKind::kTimestampTz ||
         kind == TypeKind::kNumeric || kind == TypeKind::kArray;
}

bool is_view_or_foreign(const ClassRow& relation) { return relation.kind == 'v' || relation.kind == 'f'; }

const BuiltTable* TableBuilder::table(Oid oid) {
  if (const auto found = built_.find(oid); found != built_.end()) return &found->second;
  const auto* relation = catalog_.find<ClassRow>(oid);
  if (relation == nullptr || !is_user_table(*relation)) return nullptr;
  BuiltTable built;
  built.table = std::make_shared<const Table>(build(*relation, built.provenance));
  for (const Oid owner : built.provenance.owners) dependents_[owner].insert(oid);
  return &(built_[oid] = std::move(built));
}

std::vector<Oid> TableBuilder::forget(Oid owner) {
  types_.forget(owner);
  const auto dependents = dependents_.extract(owner);
  if (dependents.empty()) return {};
  for (const Oid oid : dependents.mapped()) {
    for (const Oid other : built_.at(oid).provenance.owners) {
      if (const auto found = dependents_.find(other); found != dependents_.end()) found->second.erase(oid);
    }
    built_.erase(oid);
  }
  return {dependents.mapped().begin(), dependents.mapped().end()};
}

Table TableBuilder::build(const ClassRow& relation, Provenance& provenance) {
  provenance.add(relation);
  Table table{.oid = relation.oid,
              .name = types_.utf8(relation.name),
              .kind = relation.kind,
              .default_collation_is_c = catalog_.database.collation == "C"};
  try {
    table.schema = types_.schema_name(relation.schema, provenance);
    for (const auto& [key, attribute] : catalog_.parts<AttributeRow>(relation.oid))
      add_column(table, attribute, provenance);
  } catch (const Error&) {
    // Rows from beyond missing WAL may build on others that were rolled back. Such a table has no columns.
    if (provenance.proven) throw;
    table.columns.clear();
    table.slots.clear();
  }
  add_key(table, provenance);
  add_identity(table, relation, catalog_, provenance);
  locate_rows(table, relation, provenance);
  table.holds_batches = has_columns_of_batches(table) && has_timescale(catalog_);
  add_parents(table, relation, provenance);
  return table;
}

void TableBuilder::locate_rows(Table& table, const ClassRow& relation, Provenance& provenance) const {
  using enum Table::Elsewhere;
  if (relation.kind != 'p' && !catalog_.is_heap(relation))
    table.elsewhere = catalog_.find<AccessMethodRow>(relation.access_method) ? kOtherMethod : kUnknownMethod;
  for (const auto& [key, trigger] : catalog_.parts<TriggerRow>(relation.oid)) {
    if (!trigger.marks_citus_table()) continue;
    provenance.add(trigger);
    table.elsewhere = kCitus;
  }
  table.logged = table.elsewhere == kNo && (relation.kind == 'p' || relation.persistence == 'p');
}

void TableBuilder::add_column(Table& table, const AttributeRow& attribute, Provenance& provenance) {
  provenance.add(attribute);
  if (static_cast<std::size_t>(attribute.number) != table.slots.size() + 1) {
    throw Error(
        fmt::format("the catalog lacks column {} of {}", table.slots.size() + 1, table.qualified_name()),
        "Take a new snapshot.");
  }
  Table::Slot& slot =
      table.slots.emplace_back(Table::Slot{storage_of(attribute.length, attribute.alignment)});
  if (!attribute.dropped && attribute.generated == 'v')
    table.virtual_columns.push_back(types_.utf8(attribute.name));
  if (attribute.dropped || attribute.generated == 'v') return;
  slot.column = static_cast<std::int16_t>(table.columns.size());
  const auto type = types_.type(attribute.type, provenance);
  if (type->storage.length != attribute.length) {
    throw Error(
        fmt::format("column {} of {} does not fit its type", attribute.number, table.qualified_name()),
        "Take a new snapshot.");
  }
  table.columns.push_back({.name = types_.utf8(attribute.name),
                           .number = attribute.number,
                           .type = type,
                           .typmod = attribute.typmod != -1 ? attribute.typmod : type->typmod,
                           .collation = attribute.collation,
                           .not_null = attribute.not_null,
                           .identity = attribute.identity,
                           .generated = attribute.generated != 0,
                           .missing = default_of(attribute.missing, slot.storage, types_)});
  // A snapshot spells a default as the C locale does, and that of a composite or a range is only text here.
  Column::Default& missing = table.columns.back().missing;
  if (missing.state == Value::State::kPrinted && !type->money.dollars && holds_money(*type))
    missing.state = Value::State::kUnknown;
}

void TableBuilder::add_key(Table& table, Provenance& provenance) const {
  const IndexRow* chosen = nullptr;
  for (const auto& [key, index] : catalog_.parts<IndexRow>(table.oid)) {
    if (index.primary || (index.replica_identity && chosen == nullptr)) chosen = &index;
  }
  if (chosen == nullptr) {
    chosen = best_unique_index(catalog_, table, provenance);
    if (chosen == nullptr) return;
    table.key_index = chosen->index;
  }
  provenance.add(*chosen);
  for (std::size_t i = 0; i < chosen->columns.size() && std::cmp_less(i, chosen->key_count); ++i) {
    const auto column = std::ranges::find(table.columns, chosen->columns[i], &Column::number);
    if (column == table.columns.end()) {
      table.key.clear();
      return;
    }
    table.key.push_back(static_cast<std::size_t>(column - table.columns.begin()));
  }
  table.key_deferrable = !chosen->immediate;
}

void TableBuilder::add_parents(Table& table, const ClassRow& relation, Provenance& provenance) {
  const bool is_partition = relation.is_partition || (!table.holds_batches && is_chunk(catalog_, relation));
  for (const auto& [key, link] : catalog_.parts<InheritsRow>(table.oid)) {
    provenance.add(link);
    if (++depth_ > kMaxPartitionDepth) {
      throw Error(fmt::format("{} {} more than {} deep", table.qualified_name(),
                              is_partition ? "is partitioned" : "inherits", kMaxPartitionDepth));
    }
    if (const BuiltTable* parent = this->table(link.parent)) {
      (is_partition ? table.parent : table.inherits.emplace_back()) = parent->table;
      provenance.add(parent->provenance);
    }
    --depth_;
  }
}

bool same_shape(const Table& a, const Table& b) {
  return a.logged == b.logged && a.key == b.key && a.key_deferrable == b.key_deferrable &&
         std::ranges::equal(a.columns, b.columns, same_column);
}

}  // namespace walsift
