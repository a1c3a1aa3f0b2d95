#include "pg/expression/nodes.h"

#include <algorithm>
#include <array>

#include "pg/page/varlena.h"

namespace walsift {
namespace {

struct NodeTyping {
  std::string_view kind;
  std::string_view type;    // the field; none for a boolean
  std::string_view typmod;  // the field, if there is one
};

constexpr auto kNodeTypings = std::to_array<NodeTyping>({
    {"ARRAYCOERCEEXPR", "resulttype", "resulttypmod"},
    {"ARRAYEXPR", "array_typeid"},
    {"BOOLEANTEST"},
    {"BOOLEXPR"},
    {"CASEEXPR", "casetype"},
    {"COALESCEEXPR", "coalescetype"},
    {"COERCETODOMAIN", "resulttype", "resulttypmod"},
    {"COERCETODOMAINVALUE", "typeId", "typeMod"},
    {"COERCEVIAIO", "resulttype"},
    {"CONST", "consttype", "consttypmod"},
    {"CONVERTROWTYPEEXPR", "resulttype"},
    {"DISTINCTEXPR"},
    {"FIELDSELECT", "resulttype", "resulttypmod"},
    {"FUNCEXPR", "funcresulttype"},
    {"JSONISPREDICATE"},
    {"JSONRETURNING", "typid", "typmod"},
    {"MINMAXEXPR", "minmaxtype"},
    {"NULLIFEXPR", "opresulttype"},
    {"NULLTEST"},
    {"OPEXPR", "opresulttype"},
    {"RELABELTYPE", "resulttype", "resulttypmod"},
    {"ROWCOMPAREEXPR"},
    {"ROWEXPR", "row_typeid"},
    {"SCALARARRAYOPEXPR"},
    {"SQLVALUEFUNCTION", "type", "typmod"},
    {"VAR", "vartype", "vartypmod"},
});

// The casts that need no function, and their fields for how they were written.
constexpr auto kCastFormats = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"ARRAYCOERCEEXPR", "coerceformat"},
    {"COERCETODOMAIN", "coercionformat"},
    {"COERCEVIAIO", "coerceformat"},
    {"CONVERTROWTYPEEXPR", "convertformat"},
    {"RELABELTYPE", "relabelformat"},
});

// A cast's function takes the value, then perhaps the modifier, and then whether the cast is explicit.
bool is_cast_call(const NodeTree& node) {
  if (!node.is("FUNCEXPR")) return false;
  const WrittenAs form = written_as(node["funcformat"]);
  return form == WrittenAs::kCast || form == WrittenAs::kNothing;
}

bool checks_length(const NodeTree& node) {
  if (node.is("ARRAYCOERCEEXPR")) return checks_length(node["elemexpr"]);
  return is_cast_call(node) && node["args"].items().size() == 3 && constant_number(node["args"].item(2)) == 0;
}

// Where the result is one of several values, it has a modifier only if all of them agree on it.
std::int32_t shared_typmod(std::span<const NodeTree> values, std::string_view field = {}) {
  std::optional<std::int32_t> shared;
  for (const NodeTree& value : values) {
    const std::int32_t typmod = result_type(field.empty() ? value : value[field]).typmod;
    if (typmod != shared.value_or(typmod)) return -1;
    shared = typmod;
  }
  return shared.value_or(-1);
}

std::int32_t derived_typmod(const NodeTree& node) {
  if (is_cast_call(node) && node["args"].items().size() > 1) return constant_number(node["args"].item(1));
  if (node.is("ARRAYEXPR")) return shared_typmod(node["elements"].items());
  if (node.is("COALESCEEXPR") || node.is("MINMAXEXPR")) return shared_typmod(node["args"].items());
  if (node.is("NULLIFEXPR")) return result_type(node["args"].item(0)).typmod;
  if (!node.is("CASEEXPR")) return -1;
  const std::int32_t typmod = result_type(node["defresult"]).typmod;
  return shared_typmod(node["args"].items(), "result") == typmod ? typmod : -1;
}

// Before 14 only arrays have subscripts, and the type is not stored: a slice has the array's.
ResultType subscript_type(const NodeTree& node) {
  const std::string_view derived = node["reflowerindexpr"].is_null() ? "refelemtype" : "refcontainertype";
  return {node[node.has("refrestype") ? "refrestype" : derived].oid(), node["reftypmod"].integer()};
}

Oid xml_type(const NodeTree& node) {
  constexpr Oid kXml{142};
  constexpr Oid kText{25};
  static constexpr std::array kByOperation{kXml, kXml, kXml, kXml, kXml, kXml, kText, kBoolOid};
  return node["op"].pick(kByOperation);
}

}  // namespace

ResultType result_type(const NodeTree& node) {
  if (node.is("COLLATEEXPR")) return result_type(node["arg"]);
  if (node.is("JSONCONSTRUCTOREXPR") || node.is("JSONEXPR")) return result_type(node["returning"]);
  if (node.is("SUBSCRIPTINGREF")) return subscript_type(node);
  if (node.is("XMLEXPR")) return {xml_type(node)};
  const auto* const typing = std::ranges::find(kNodeTypings, node.kind(), &NodeTyping::kind);
  if (typing == kNodeTypings.end()) node.refuse();
  if (typing->type.empty()) return {kBoolOid};
  return {node[typing->type].oid(),
          typing->typmod.empty() ? derived_typmod(node) : node[typing->typmod].integer()};
}

WrittenAs written_as(const NodeTree& format) {
  using enum WrittenAs;
  static constexpr std::array kForms{kCall, kCast, kNothing, kKeywords};
  return format.pick(kForms);
}

std::optional<CastStep> cast_step(const NodeTree& node) {
  if (is_cast_call(node)) {
    return CastStep{&node["args"].item(0), written_as(node["funcformat"]) == WrittenAs::kNothing,
                    node["funcid"].oid(), checks_length(node)};
  }
  for (const auto& [kind, format] : kCastFormats) {
    if (!node.is(kind)) continue;
    return CastStep{&node["arg"], written_as(node[format]) == WrittenAs::kNothing, Oid{},
                    checks_length(node)};
  }
  return std::nullopt;
}

std::string constant_bytes(const NodeTree& constant) {
  constexpr int kVarlena = -1;
  constexpr int kCString = -2;
  const NodeTree& value = constant["constvalue"];
  std::string bytes = value.bytes();
  const std::int32_t length = constant["constlen"].integer();
  if (length == kCString) return bytes.substr(0, bytes.find('\0'));
  if (length == kVarlena) {
    try {
      const Bytes varlena = first_varlena(to_bytes(bytes));
      Arena scratch;
      if (!is_toast_pointer(varlena)) return std::string(as_text(varlena_payload(varlena, scratch)));
    } catch (const Error&) {
      value.refuse();
    }
  }
  if (length <= 0 || length > std::ssize(bytes)) value.refuse();
  bytes.resize(static_cast<std::size_t>(length));
  return bytes;
}

std::int32_t constant_number(const NodeTree& constant) {
  const std::string bytes = constant_bytes(constant);
  const Oid type = constant["consttype"].oid();
  if (type == kBoolOid && bytes.size() == 1) return bytes[0] != 0 ? 1 : 0;
  if (type != kInt4Oid || bytes.size() != 4) constant.refuse();
  return load<std::int32_t>(to_bytes(bytes).data());
}

}  // namespace walsift
