#include "catalog/catalog_directory.h"

#include <algorithm>
#include <ranges>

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

// Two types may refer to the same objects, with and without their arguments.
Oid kind_of_object(Oid reference_type) {
  if (reference_type == kRegProcedure) return kRegProc;
  return reference_type == kRegOperator ? kRegOper : reference_type;
}

}  // namespace

CatalogDirectory::Entry::Fit CatalogDirectory::fit_of(const CollationRow& collation) const {
  // SQL_ASCII, EUC_JIS_2004, MULE_INTERNAL, LATIN10 and WIN874
  constexpr std::array kUnknownToIcu = {0, 5, 7, 17, 21};
  if (collation.encoding == encoding_id_) return Entry::Fit::kExact;
  const bool is_usable = collation.provider != 'i' || std::ranges::count(kUnknownToIcu, encoding_id_) == 0;
  return collation.encoding == CollationRow::kAnyEncoding && is_usable ? Entry::Fit::kAnyEncoding
                                                                       : Entry::Fit::kNone;
}

template <class Row>
std::optional<CatalogDirectory::Named> CatalogDirectory::describe(const Row& row) const {
  const auto named = [&](Oid type, const auto& object, Oid schema, Entry entry = {}) {
    entry.name = to_utf8(*encoding_, object.name);
    entry.schema = schema;
    entry.unproven = row.unproven;
    return Named{{type, object.oid}, std::move(entry)};
  };
  if constexpr (std::is_same_v<Row, ClassRow>) {
    if (row.persistence != 't') return named(kRegClass, row, row.schema);
  } else if constexpr (std::is_same_v<Row, TypeRow>) {
    const bool is_array =
        row.kind != 'd' && row.length == -1 && base_type_kind(row.oid, row.name) != TypeKind::kOidVector;
    return named(kRegType, row, row.schema, {.element = is_array ? row.element : Oid{}});
  } else if constexpr (std::is_same_v<Row, NamespaceRow>) {
    return named(kRegNamespace, row, Oid{});
  } else if constexpr (std::is_same_v<Row, SearchConfigurationRow>) {
    return named(kRegConfig, row, row.schema);
  } else if constexpr (std::is_same_v<Row, SearchDictionaryRow>) {
    return named(kRegDictionary, row, row.schema);
  } else if constexpr (std::is_same_v<Row, FunctionRow>) {
    return named(kRegProc, row, row.schema, {.arguments = row.arguments});
  } else if constexpr (std::is_same_v<Row, OperatorRow>) {
    return named(kRegOper, row, row.schema, {.arguments = {row.left, row.right}});
  } else if constexpr (std::is_same_v<Row, CollationRow>) {
    return named(kRegCollation, row, row.schema, {.fit = fit_of(row)});
  }
  return std::nullopt;
}

std::optional<CatalogDirectory::Named> CatalogDirectory::describe(
    const std::optional<CatalogRow>& row) const {
  if (!row) return std::nullopt;
  return std::visit([this](const auto& typed) { return this->describe(typed); }, *row);
}

CatalogDirectory::CatalogDirectory(const Catalog& catalog, std::shared_ptr<const Encoding> encoding)
    : major_(catalog.major), encoding_id_(catalog.database.encoding), encoding_(std::move(encoding)) {
  std::vector<Shard> shards(kShards);
  const auto add = [&](Named named) {
    shards[shard_of(named.second.name)].keys.emplace(named.second.name, named.first);
    shards[shard_of(named.first)].entries.insert(std::move(named));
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
}

bool CatalogDirectory::serves(const Catalog& catalog, Oid reference_type) {
  const auto is_among = [&](std::initializer_list<Oid> types) {
    return std::ranges::count(types, reference_type) > 0;
  };
  if (is_among({kRegProc, kRegProcedure})) return catalog.follows<FunctionRow>();
  if (is_among({kRegOper, kRegOperator})) return catalog.follows<OperatorRow>();
  if (reference_type == kRegCollation) return catalog.follows<CollationRow>();
  return is_among({kRegClass, kRegType, kRegNamespace, kRegDatabase}) ||
         (catalog.has_later_rows() && is_among({kRegConfig, kRegDictionary, kRegRole}));
}

std::shared_ptr<const CatalogDirectory> CatalogDirectory::after(const CatalogChange& change) const {
  const std::optional<Named> was = describe(change.before), is = describe(change.after);
  if (was == is) return nullptr;
  const Key key = is ? is->first : was.value().first;
  auto next = std::make_shared<CatalogDirectory>(*this);
  std::map<std::size_t, Shard> copies;
  const auto copy_of = [&](const auto& part) -> Shard& {
    return copies.try_emplace(shard_of(part), *shards_[shard_of(part)]).first->second;
  };
  if (const auto old = copy_of(key).entries.extract(key))
    std::erase_if(copy_of(old.mapped().name).keys, [&](const auto& each) { return each.second == key; });
  if (is) {
    copy_of(key).entries.insert(*is);
    copy_of(is->second.name).keys.emplace(is->second.name, key);
  }
  for (auto& [index, shard] : copies) next->shards_[index] = std::make_shared<const Shard>(std::move(shard));
  return next;
}

const CatalogDirectory::Entry* CatalogDirectory::find(Key key) const {
  const auto& entries = shards_[shard_of(key)]->entries;
  const auto found = entries.find(key);
  return found == entries.end() || found->second.unproven ? nullptr : &found->second;
}

bool CatalogDirectory::is_on_path(const Entry& entry) const {
  if (entry.schema == kSystemSchemaOid) return true;
  const Entry* const schema = find({kRegNamespace, entry.schema});
  return schema != nullptr && schema->name == "public";
}

// What a server makes of the name, under the default search path or with the schema. pg_catalog hides public,
// and a function or an operator with no arguments given must be the only one.
CatalogDirectory::Lookup CatalogDirectory::look_up(Key key, const Entry& entry, bool has_arguments,
                                                   bool with_schema) const {
  const Lookup miss = with_schema ? Lookup::kFails : Lookup::kNeedsSchema;
  if (entry.fit == Entry::Fit::kNone || (!with_schema && !is_on_path(entry))) return miss;
  const auto place = [](const Entry& each) { return std::pair(each.schema != kSystemSchemaOid, each.fit); };
  Lookup result = Lookup::kFindsIt;
  const auto [first, last] = shards_[shard_of(entry.name)]->keys.equal_range(entry.name);
  for (const auto& [name, namesake] : std::ranges::subrange(first, last)) {
    if (namesake.first != key.first || namesake == key) continue;
    const Entry& other = shards_[shard_of(namesake)]->entries.at(namesake);
    if (other.fit == Entry::Fit::kNone || (with_schema ? other.schema != entry.schema : !is_on_path(other)))
      continue;
    if (other.arguments == entry.arguments ? place(other) >= place(entry) : has_arguments) continue;
    if (!other.unproven) return miss;
    result = Lookup::kUnknown;
  }
  return result;
}

std::optional<std::string> CatalogDirectory::argument_list(const Entry& entry, bool qualified) const {
  std::string list;
  for (const Oid type : entry.arguments) {
    const std::optional<std::string> each = type == Oid{} ? "NONE" : name(kRegType, type, qualified);
    if (!each) return std::nullopt;
    list += (list.empty() ? "" : ",") + *each;
  }
  return "(" + list + ")";
}

std::optional<std::string> CatalogDirectory::name(Oid reference_type, Oid object, bool qualified) const {
  Key key{kind_of_object(reference_type), object};
  const Entry* entry = find(key);
  const bool is_array = entry != nullptr && entry->element != Oid{};
  if (is_array) {
    key.second = entry->element;
    entry = find(key);
  }
  if (entry == nullptr) return std::nullopt;
  const bool has_arguments = key.first != reference_type;
  const std::optional<std::string> suffix =
      has_arguments ? argument_list(*entry, qualified) : std::string(is_array ? "[]" : "");
  if (!suffix) return std::nullopt;
  const bool is_system = entry->schema == kSystemSchemaOid;
  if (reference_type == kRegType && is_system && is_built_in(key.second) && entry->name != "any")
    return built_in_type_name(key.second, entry->name) + *suffix;
  std::string own = (key.first == kRegOper ? entry->name : quote_identifier(entry->name, major_)) + *suffix;
  if (entry->schema == Oid{}) return own;
  const Entry* const schema = find({kRegNamespace, entry->schema});
  const Lookup lookup = look_up(key, *entry, has_arguments, qualified);
  if (schema == nullptr || lookup == Lookup::kFails || lookup == Lookup::kUnknown) return std::nullopt;
  // A script's reader may have overloaded the name in a schema of its own.
  const bool may_be_overloaded = reference_type == kRegProc || reference_type == kRegOper;
  if (qualified ? is_system && !may_be_overloaded : lookup == Lookup::kFindsIt) return own;
  return quote_identifier(schema->name, major_) + "." + own;
}

}  // namespace walsift
