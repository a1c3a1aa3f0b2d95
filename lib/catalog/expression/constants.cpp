#include "catalog/expression/constants.h"

#include <fmt/format.h>

#include "pg/types/encoding.h"
#include "pg/types/quoted_name.h"

namespace walsift {
namespace {

enum class Reference : std::uint32_t {
  kProc = 24,
  kProcedure = 2202,
  kOper = 2203,
  kOperator = 2204,
  kClass = 2205,
  kType = 2206,
  kConfig = 3734,
  kDictionary = 3769,
  kNamespace = 4089,
  kCollation = 4191,
};

[[noreturn]] void refuse_constant(const Type& type) {
  throw Unspellable(
      fmt::format("it has a constant of type {}, whose text is not known", type_name(type, -1)));
}

std::string signature(const std::vector<Oid>& types, ObjectNames& names) {
  std::vector<std::string> spelt;
  for (const Oid type : types) spelt.push_back(type == Oid{} ? "NONE" : names.type({type}));
  return fmt::format("({})", fmt::join(spelt, ","));
}

std::string unique_name(const NamedCatalog& catalog, Oid oid, std::string name, ObjectNames& names) {
  if (names.is_overloaded(catalog, oid)) {
    throw Unspellable(fmt::format("it names {} without arguments, and several have that name", name));
  }
  return name;
}

// Oids differ between databases, so a regclass or the like must go by name.
std::string referenced_name(const Type& type, Oid oid, ObjectNames& names) {
  using enum Reference;
  if (oid == Oid{}) return "0";
  switch (static_cast<Reference>(raw(type.base_oid))) {
    case kClass: return names.qualified(ObjectNames::kRelations, oid);
    case kType: return names.type({oid});
    case kConfig: return names.qualified(ObjectNames::kSearchConfigurations, oid);
    case kDictionary: return names.qualified(ObjectNames::kSearchDictionaries, oid);
    case kCollation: return names.qualified(ObjectNames::kCollations, oid);
    case kNamespace: return names.schema(oid);
    case kProc: return unique_name(ObjectNames::kFunctions, oid, names.function(oid), names);
    case kOper: return unique_name(ObjectNames::kOperators, oid, names.qualified_operator(oid), names);
    case kProcedure:
      return names.function(oid) +
             signature(names.row(ObjectNames::kFunctions, oid).oids("proargtypes"), names);
    case kOperator: {
      const SystemRow& row = names.row(ObjectNames::kOperators, oid);
      return names.qualified_operator(oid) + signature({row.oid("oprleft"), row.oid("oprright")}, names);
    }
  }
  refuse_constant(type);
}

std::string printed(const Type& type, std::string_view bytes) {
  constexpr int kCString = -2;  // as `unknown` is stored
  const bool is_string = type.storage.length == kCString;
  if (!is_string && (find_opaque(type) != nullptr || find_kind(type, TypeKind::kReference) != nullptr))
    refuse_constant(type);
  Buffer out;
  try {
    if (is_string) return std::string(as_utf8(type, bytes, out));
    append_datum_text(type, to_bytes(bytes), out);
  } catch (const Error& error) {
    throw Unspellable("one of its constants cannot be printed: " + error.cause());
  }
  return std::string(out.text());
}

std::string constant_text(const NodeTree& constant, ObjectNames& names) {
  const std::string bytes = constant_bytes(constant);
  const Type& type = names.describe(constant["consttype"].oid());
  if (type.kind == TypeKind::kReference && bytes.size() == sizeof(Oid)) {
    ObjectNames inner = names.within_string();
    return referenced_name(type, load<Oid>(to_bytes(bytes).data()), inner);
  }
  if (type.storage.length != constant["constlen"].integer()) constant["constlen"].refuse();
  return printed(type, bytes);
}

// SQL takes digits for an integer, and digits with a point for a numeric. A sign would be an operator.
bool is_bare_number(Oid type, std::string_view text) {
  if (text.find_first_not_of("0123456789.") != std::string_view::npos) return false;
  return type == kInt4Oid || (type == kNumericOid && text.find('.') != std::string_view::npos);
}

}  // namespace

std::string untyped_constant(const NodeTree& constant, ObjectNames& names) {
  return constant["constisnull"].flag() ? "NULL" : ObjectNames::quote_string(constant_text(constant, names));
}

std::string typed_constant(const NodeTree& constant, ObjectNames& names) {
  const ResultType type = result_type(constant);
  if (type.oid == kUnknownOid) return untyped_constant(constant, names);
  if (constant["constisnull"].flag()) return "NULL::" + names.type(type);
  std::string text = constant_text(constant, names);
  if (type.oid == kBoolOid) return text == "t" ? "true" : "false";
  if (type.typmod < 0 && is_bare_number(type.oid, text)) return text;
  return ObjectNames::quote_string(text) + "::" + names.type(type);
}

}  // namespace walsift
