#include "catalog/type_builder.h"

#include <fmt/core.h>

#include "base/error.h"

namespace walsift {
namespace {

constexpr int kMaxDepth = 100;

}  // namespace

Storage storage_of(std::int16_t length, char alignment) {
  const int bytes = alignment == 'd' ? 8 : alignment == 'i' ? 4 : alignment == 's' ? 2 : 1;
  return {length, static_cast<std::uint8_t>(bytes)};
}

TypeBuilder::TypeBuilder(const Catalog& catalog)
    : catalog_(catalog), encoding_(find_encoding(catalog.database.encoding)) {}

std::shared_ptr<const Type> TypeBuilder::type(Oid oid, Provenance& provenance) {
  auto found = built_.find(oid);
  if (found == built_.end()) {
    if (++depth_ > kMaxDepth) {
      throw Error(fmt::format("the type with oid {} is nested more than {} deep", raw(oid), kMaxDepth));
    }
    Built built;
    try {
      built.type = std::make_shared<const Type>(build(oid, built.provenance));
    } catch (const Error&) {
      --depth_;
      provenance.add(built.provenance);
      throw;
    }
    --depth_;
    if (oid < kFirstUserOid) {
      std::erase_if(built.provenance.owners, [](Oid owner) { return owner != Provenance::kAllNames; });
      built.provenance.proven = true;
    }
    owners_.insert(built.provenance.owners.begin(), built.provenance.owners.end());
    found = built_.emplace(oid, std::move(built)).first;
  }
  provenance.add(found->second.provenance);
  return found->second.type;
}

std::string TypeBuilder::schema_name(Oid oid, Provenance& provenance) const {
  const auto* row = catalog_.find<NamespaceRow>(oid);
  if (row == nullptr)
    throw Error(fmt::format("the catalog lacks the schema with oid {}", raw(oid)), "Take a new snapshot.");
  provenance.add(*row);
  return utf8(row->name);
}

void TypeBuilder::forget(Oid owner) {
  if (!owners_.contains(owner)) return;
  std::erase_if(built_, [&](const auto& entry) { return entry.second.provenance.owners.contains(owner); });
  owners_.erase(owner);
}

bool TypeBuilder::follow_names(const CatalogChange& change) {
  std::shared_ptr<const CatalogDirectory> changed = directory_ ? directory_->after(change) : nullptr;
  if (!changed) return false;
  directory_ = std::move(changed);
  return true;
}

Type TypeBuilder::build(Oid oid, Provenance& provenance) {
  const auto* row = catalog_.find<TypeRow>(oid);
  if (row == nullptr)
    throw Error(fmt::format("the catalog lacks the type with oid {}", raw(oid)), "Take a new snapshot.");
  provenance.add(*row);
  Type result;
  result.base_oid = oid;
  fill(result, *row, provenance);
  result.oid = oid;
  result.schema = schema_name(row->schema, provenance);
  result.name = utf8(row->name);
  result.storage = storage_of(row->length, row->alignment);
  result.delimiter = row->delimiter;
  result.major = catalog_.major;
  result.money = catalog_.database.money;
  result.encoding = encoding_;
  return result;
}

void TypeBuilder::fill(Type& type, const TypeRow& row, Provenance& provenance) {
  switch (row.kind) {
    case 'd':
      type = *this->type(row.base, provenance);
      if (row.typmod != -1) type.typmod = row.typmod;
      break;
    case 'e':
      type.kind = TypeKind::kEnum;
      for (const auto& [key, value] : catalog_.parts<EnumRow>(row.oid)) {
        provenance.add(value);
        type.labels[value.oid] = utf8(value.label);
      }
      break;
    case 'c': fill_composite(type, row.relation, provenance); break;
    case 'r':
      if (const auto* range = catalog_.find<RangeRow>(row.oid)) {
        type.kind = TypeKind::kRange;
        type.element = this->type(range->subtype, provenance);
      }
      break;
    case 'm':
      for (const auto& [key, range] : catalog_.all<RangeRow>()) {
        if (range.multirange != row.oid) continue;
        type.kind = TypeKind::kMultirange;
        type.element = this->type(range.type, provenance);
      }
      break;
    default:
      type.kind = base_type_kind(row.oid, row.name);
      fill_names(type, provenance);
      if (row.element != Oid{} && row.length == -1) {
        if (type.kind == TypeKind::kOpaque) type.kind = TypeKind::kArray;
        type.element = this->type(row.element, provenance);
      }
  }
}

void TypeBuilder::fill_names(Type& type, Provenance& provenance) {
  if (type.kind == TypeKind::kAclItem) {
    for (const auto& [role, name] : catalog_.database.roles) type.labels[role] = utf8(name);
  } else if (type.kind == TypeKind::kReference && CatalogDirectory::serves(catalog_, type.base_oid)) {
    if (!directory_) directory_ = std::make_shared<const CatalogDirectory>(catalog_, encoding_);
    type.objects = directory_;
    provenance.owners.insert(Provenance::kAllNames);
  }
}

void TypeBuilder::fill_composite(Type& type, Oid relation, Provenance& provenance) {
  type.kind = TypeKind::kComposite;
  provenance.owners.insert(relation);
  if (const auto* row = catalog_.find<ClassRow>(relation)) provenance.add(*row);
  for (const auto& [key, attribute] : catalog_.parts<AttributeRow>(relation)) {
    provenance.add(attribute);
    type.fields.push_back({utf8(attribute.name), storage_of(attribute.length, attribute.alignment),
                           attribute.dropped ? nullptr : this->type(attribute.type, provenance)});
  }
}

void store_printed_defaults(Catalog& catalog) {
  TypeBuilder types(catalog);
  std::vector<AttributeRow> converted;
  for (const auto& [key, attribute] : catalog.all<AttributeRow>()) {
    if (attribute.missing.form != MissingValue::Form::kPrintedElement || attribute.dropped) continue;
    Provenance unused;
    if (auto stored = parse_datum(*types.type(attribute.type, unused), types.utf8(attribute.missing.bytes))) {
      converted.push_back(attribute);
      converted.back().missing = {MissingValue::Form::kStoredElement, std::move(*stored)};
    }
  }
  for (AttributeRow& attribute : converted) catalog.put(std::move(attribute));
}

}  // namespace walsift
