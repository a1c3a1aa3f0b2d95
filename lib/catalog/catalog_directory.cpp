#include "catalog/catalog_directory.h"

#include <algorithm>

#include "pg/keywords.h"

namespace walsift {
namespace {

constexpr Oid kRegClass{2205};
constexpr Oid kRegType{2206};
constexpr Oid kRegConfig{3734};
constexpr Oid kRegDictionary{3769};
constexpr Oid kRegNamespace{4089};
constexpr Oid kRegRole{4096};
constexpr Oid kRegDatabase{6490};

constexpr Oid kSystemSchemaOid{11};

// With no modifier to stand for, `character` and `bit` are not ambiguous.
std::string built_in_type_name(Oid oid, const std::string& name) {
  if (oid == kBpcharOid) return "character";
  if (name == "bit") return name;
  return type_name({.oid = oid, .base_oid = oid, .name = name, .kind = base_type_kind(oid, name)}, -1);
}

}  // namespace

template <class Row>
std::optional<CatalogDirectory::Named> CatalogDirectory::describe(const Row& row) const {
  const auto named = [&](Oid type, const auto& object, Oid schema, Oid element = {}) {
    return Named{{type, object.oid}, {to_utf8(*encoding_, object.name), schema, element}};
  };
  if (row.unproven) return std::nullopt;
  if constexpr (std::is_same_v<Row, ClassRow>) {
    if (row.persistence != 't') return named(kRegClass, row, row.schema);
  } else if constexpr (std::is_same_v<Row, TypeRow>) {
    const bool is_array =
        row.kind != 'd' && row.length == -1 && base_type_kind(row.oid, row.name) != TypeKind::kOidVector;
    return named(kRegType, row, row.schema, is_array ? row.element : Oid{});
  } else if constexpr (std::is_same_v<Row, NamespaceRow>) {
    return named(kRegNamespace, row, Oid{});
  } else if constexpr (std::is_same_v<Row, SearchConfigurationRow>) {
    return named(kRegConfig, row, row.schema);
  } else if constexpr (std::is_same_v<Row, SearchDictionaryRow>) {
    return named(kRegDictionary, row, row.schema);
  }
  return std::nullopt;
}

std::optional<CatalogDirectory::Named> CatalogDirectory::describe(
    const std::optional<CatalogRow>& row) const {
  if (!row) return std::nullopt;
  return std::visit([this](const auto& typed) { return this->describe(typed); }, *row);
}

CatalogDirectory::CatalogDirectory(const Catalog& catalog, std::shared_ptr<const Encoding> encoding)
    : major_(catalog.major), encoding_(std::move(encoding)) {
  std::vector<Shard> shards(kShards);
  std::set<std::pair<Oid, std::string>> system_names;
  const auto add = [&](Named named) {
    if (named.second.schema == kSystemSchemaOid) system_names.emplace(named.first.first, named.second.name);
    shards[shard_of(named.first)].insert(std::move(named));
  };
  for_each_catalog([&]<class Row>(const Row&) {
    for (const auto& [key, row] : catalog.all<Row>()) {
      if (std::optional<Named> named = describe(row)) add(std::move(*named));
    }
  });
  for (const auto& [role, name] : catalog.database.roles)
    add({{kRegRole, role}, {to_utf8(*encoding_, name)}});
  add({{kRegDatabase, catalog.placement.database}, {to_utf8(*encoding_, catalog.database.name)}});
  for (std::size_t i = 0; i < kShards; ++i) shards_[i] = std::make_shared<const Shard>(std::move(shards[i]));
  system_names_ = std::make_shared<const decltype(system_names)>(std::move(system_names));
}

bool CatalogDirectory::serves(const Catalog& catalog, Oid reference_type) {
  const auto is_among = [&](std::initializer_list<Oid> types) {
    return std::ranges::count(types, reference_type) > 0;
  };
  return is_among({kRegClass, kRegType, kRegNamespace, kRegDatabase}) ||
         (catalog.has_later_rows() && is_among({kRegConfig, kRegDictionary, kRegRole}));
}

std::shared_ptr<const CatalogDirectory> CatalogDirectory::after(const CatalogChange& change) const {
  const std::optional<Named> was = describe(change.before), is = describe(change.after);
  if (was == is) return nullptr;
  const Key key = is ? is->first : was.value().first;
  Shard shard = *shards_[shard_of(key)];
  shard.erase(key);
  if (is) shard.insert(*is);
  auto next = std::make_shared<CatalogDirectory>(*this);
  next->shards_[shard_of(key)] = std::make_shared<const Shard>(std::move(shard));
  return next;
}

const CatalogDirectory::Entry* CatalogDirectory::find(Key key) const {
  const Shard& shard = *shards_[shard_of(key)];
  const auto found = shard.find(key);
  return found == shard.end() ? nullptr : &found->second;
}

std::optional<std::string> CatalogDirectory::name(Oid reference_type, Oid object, bool qualified) const {
  const Entry* entry = find({reference_type, object});
  const bool is_array = entry != nullptr && entry->element != Oid{};
  if (is_array) {
    object = entry->element;
    entry = find({reference_type, object});
  }
  if (entry == nullptr) return std::nullopt;
  const std::string brackets = is_array ? "[]" : "";
  if (reference_type == kRegType && entry->schema == kSystemSchemaOid && is_built_in(object) &&
      entry->name != "any")
    return built_in_type_name(object, entry->name) + brackets;
  std::string own = quote_identifier(entry->name, major_) + brackets;
  if (entry->schema == Oid{} || entry->schema == kSystemSchemaOid) return own;
  const Entry* const schema = find({kRegNamespace, entry->schema});
  if (schema == nullptr) return std::nullopt;
  if (!qualified && schema->name == "public" && !system_names_->contains({reference_type, entry->name}))
    return own;
  return quote_identifier(schema->name, major_) + "." + own;
}

}  // namespace walsift
