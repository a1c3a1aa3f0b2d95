#include "pg/types/type.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "pg/types/numeric.h"
#include "pg/types/postgis.h"
#include "pg/types/quoted_name.h"

namespace walsift {
namespace {

using enum TypeKind;

struct BuiltInType {
  std::uint32_t oid;
  TypeKind kind;
  std::string_view sql_name;  // where it is not typname
};

constexpr auto kBuiltInTypes = std::to_array<BuiltInType>({
    {16, kBool, "boolean"},
    {17, kBytea},
    {18, kChar, "\"char\""},
    {19, kName},
    {20, kInt8, "bigint"},
    {21, kInt2, "smallint"},
    {22, kOidVector},
    {23, kInt4, "integer"},
    {24, kReference},
    {25, kText},
    {26, kOid},
    {27, kTid},
    {28, kCounter},
    {29, kCounter},
    {30, kOidVector},
    {114, kJson},
    {142, kXml},
    {194, kText},  // pg_node_tree
    {600, kPoint},
    {601, kSegment},
    {602, kPath},
    {603, kBox},
    {604, kPolygon},
    {628, kLine},
    {650, kCidr},
    {700, kFloat4, "real"},
    {701, kFloat8, "double precision"},
    {718, kCircle},
    {774, kMacAddress},
    {790, kMoney},
    {829, kMacAddress},
    {869, kInet},
    {1033, kAclItem},
    {1042, kText, "character"},
    {1043, kText, "character varying"},
    {1082, kDate},
    {1083, kTime},
    {1114, kTimestamp},
    {1184, kTimestampTz, "timestamp"},
    {1186, kInterval},
    {1266, kTimeTz, "time"},
    {1560, kBit},
    {1562, kBit, "bit varying"},
    {1700, kNumeric},
    {1790, kText},  // refcursor
    {2202, kReference},
    {2203, kReference},
    {2204, kReference},
    {2205, kReference},
    {2206, kReference},
    {2950, kUuid},
    {2970, kSnapshot},
    {3220, kLsn},
    {3614, kTsVector},
    {3615, kTsQuery},
    {3734, kReference},
    {3769, kReference},
    {3802, kJsonb},
    {4072, kJsonPath},
    {4089, kReference},
    {4096, kReference},
    {4191, kReference},
    {5038, kSnapshot},
    {5069, kCounter},
    {6437, kCounter},
    {6490, kReference},
});

constexpr auto kExtensionTypes = std::to_array<std::pair<std::string_view, TypeKind>>({
    {"citext", kText},
    {"geography", kGeography},
    {"geometry", kGeometry},
    {"halfvec", kVector},
    {"hstore", kHstore},
    {"ltree", kLtree},
    {"sparsevec", kSparseVector},
    {"vector", kVector},
});

const BuiltInType* find_built_in(Oid oid) {
  const auto* const found = std::ranges::find(kBuiltInTypes, raw(oid), &BuiltInType::oid);
  return found == kBuiltInTypes.end() ? nullptr : found;
}

std::string qualified_name(const Type& type) {
  const bool visible = type.schema.empty() || type.schema == "pg_catalog" || type.schema == "public";
  return visible ? quoted_name(type.name) : quoted_name(type.schema) + "." + quoted_name(type.name);
}

// The upper half of the modifier has a bit for each field, and the lower half is the precision.
std::string interval_modifier(std::int32_t typmod) {
  constexpr auto kFields = std::to_array<std::pair<int, std::string_view>>(
      {{2, "year"}, {1, "month"}, {3, "day"}, {10, "hour"}, {11, "minute"}, {12, "second"}});
  const int fields = typmod >> 16;
  std::string first;
  std::string last;
  for (const auto& [bit, name] : kFields) {
    if (fields == 0x7FFF || (fields >> bit & 1) == 0) continue;
    if (first.empty()) {
      first = fmt::format(" {}", name);
    } else {
      last = fmt::format(" to {}", name);
    }
  }
  const int precision = typmod & 0xFFFF;
  return first + last + (precision == 0xFFFF ? "" : fmt::format("({})", precision));
}

std::string modifier(const Type& type, std::int32_t typmod) {
  if (typmod < 0) return "";
  if (type.kind == kInterval) return interval_modifier(typmod);
  if (type.kind == kGeometry || type.kind == kGeography) return SpatialModifier(typmod).text().value_or("");
  if (const auto limits = type.kind == kNumeric ? numeric_limits(typmod) : std::nullopt) {
    return fmt::format("({},{})", limits->precision, limits->scale);
  }
  return fmt::format("({})", type.kind == kText ? typmod - 4 : typmod);
}

std::string_view zone_suffix(TypeKind kind) {
  if (kind == kTime || kind == kTimestamp) return " without time zone";
  return kind == kTimeTz || kind == kTimestampTz ? " with time zone" : "";
}

const Type* find_within(const Type& type, const auto& is_it) {
  if (is_it(type)) return &type;
  for (const Type::Field& field : type.fields) {
    if (const Type* const found = field.type ? find_within(*field.type, is_it) : nullptr) return found;
  }
  return type.element && type.kind != kOidVector ? find_within(*type.element, is_it) : nullptr;
}

}  // namespace

const DatumStyle DatumStyle::kShown{Form::kShown};
const DatumStyle DatumStyle::kScript{Form::kScript};
const DatumStyle DatumStyle::kLasting{Form::kLasting};
const DatumStyle DatumStyle::kStored{Form::kStored};

TypeKind base_type_kind(Oid oid, std::string_view name) {
  if (const BuiltInType* const type = find_built_in(oid)) return type->kind;
  if (is_built_in(oid)) return kOpaque;
  for (const auto& [known, kind] : kExtensionTypes) {
    if (name == known) return kind;
  }
  return kOpaque;
}

std::string type_name(const Type& type, std::int32_t typmod) {
  if (type.oid != type.base_oid) return qualified_name(type);
  if (type.kind == TypeKind::kArray) return type_name(*type.element, typmod) + "[]";
  // In SQL, a bare `character` or `bit` would mean a length of one.
  if (typmod < 0 && type.oid == kBpcharOid) return "bpchar";
  if (typmod < 0 && type.oid == Oid{1560}) return "\"bit\"";
  const BuiltInType* const built_in = find_built_in(type.oid);
  const bool renamed = built_in != nullptr && !built_in->sql_name.empty();
  return fmt::format("{}{}{}", renamed ? built_in->sql_name : qualified_name(type), modifier(type, typmod),
                     zone_suffix(type.kind));
}

const Type* find_kind(const Type& type, TypeKind kind) {
  return find_within(type, [kind](const Type& each) { return each.kind == kind; });
}

bool holds_money(const Type& type) { return find_kind(type, kMoney) != nullptr; }

const Type* find_opaque(const Type& type) {
  if (const Type* const opaque = find_kind(type, kOpaque)) return opaque;
  return find_within(type, [](const Type& each) { return each.kind == kReference && !each.objects; });
}

}  // namespace walsift
