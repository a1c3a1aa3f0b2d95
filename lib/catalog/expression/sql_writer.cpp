#include "catalog/expression/sql_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "catalog/expression/constants.h"

namespace walsift {
namespace {

bool has_implicit_length_check(const NodeTree& node) {
  const auto step = cast_step(node);
  return step && step->implicit && (step->checks_length || has_implicit_length_check(*step->operand));
}

bool has_modified_element(const NodeTree& node) {
  if (!node.is("ARRAYEXPR")) return result_type(node).typmod >= 0;
  return std::ranges::any_of(node["elements"].items(), has_modified_element);
}

}  // namespace

std::string SqlWriter::write(const NodeTree& node) {
  using Method = std::string (SqlWriter::*)(const NodeTree&);
  static constexpr auto kMethods = std::to_array<std::pair<std::string_view, Method>>({
      {"ARRAYEXPR", &SqlWriter::array},
      {"BOOLEANTEST", &SqlWriter::boolean_test},
      {"BOOLEXPR", &SqlWriter::logic},
      {"CASEEXPR", &SqlWriter::case_of},
      {"COALESCEEXPR", &SqlWriter::coalesce},
      {"COERCETODOMAINVALUE", &SqlWriter::domain_value},
      {"CONST", &SqlWriter::constant},
      {"DISTINCTEXPR", &SqlWriter::distinct},
      {"FIELDSELECT", &SqlWriter::field},
      {"FUNCEXPR", &SqlWriter::call},
      {"JSONCONSTRUCTOREXPR", &SqlWriter::json_constructor},
      {"JSONEXPR", &SqlWriter::json_query},
      {"JSONISPREDICATE", &SqlWriter::json_test},
      {"JSONVALUEEXPR", &SqlWriter::json_value},
      {"MINMAXEXPR", &SqlWriter::extreme},
      {"NAMEDARGEXPR", &SqlWriter::named_argument},
      {"NULLIFEXPR", &SqlWriter::null_if},
      {"NULLTEST", &SqlWriter::null_test},
      {"OPEXPR", &SqlWriter::operation},
      {"ROWCOMPAREEXPR", &SqlWriter::row_comparison},
      {"ROWEXPR", &SqlWriter::row},
      {"SCALARARRAYOPEXPR", &SqlWriter::quantified},
      {"SQLVALUEFUNCTION", &SqlWriter::session_value},
      {"SUBSCRIPTINGREF", &SqlWriter::subscripts},
      {"VAR", &SqlWriter::column},
      {"XMLEXPR", &SqlWriter::xml},
  });
  if (const auto step = cast_step(node)) return cast(node, *step);
  for (const auto& [kind, method] : kMethods) {
    if (node.is(kind)) return (this->*method)(node);
  }
  node.refuse();
}

// The server puts a cast beneath a COLLATE.
std::string SqlWriter::coerced(const NodeTree& node) {
  const NodeTree& value = below_implicit_casts(node);
  return value.is("COLLATEEXPR") ? collate(value, coerced(value["arg"])) : write(value);
}

std::string SqlWriter::argument(const NodeTree& node) {
  if (node.is("COLLATEEXPR")) return collate(node, argument(node["arg"]));
  return has_implicit_length_check(node) ? coerced(node) : write(node);
}

SqlWriter::Words SqlWriter::arguments(const NodeTree& list) {
  Words words;
  for (const NodeTree& node : list.items()) words.push_back(argument(node));
  return words;
}

SqlWriter::Words SqlWriter::all_coerced(const NodeTree& list) {
  Words words;
  for (const NodeTree& node : list.items()) words.push_back(coerced(node));
  return words;
}

std::string SqlWriter::joined(const Words& words, std::string_view separator) {
  return fmt::to_string(fmt::join(words, separator));
}

void SqlWriter::use_cast(const NodeTree& node, const CastStep& step) {
  names_.use(ObjectNames::kFunctions.oid, step.function);
  ResultType from = result_type(*step.operand);
  ResultType to = result_type(node);
  if (node.is("ARRAYCOERCEEXPR")) {
    const Type& source = names_.describe(from.oid);
    const Type& target = names_.describe(to.oid);
    if (!source.element || !target.element) node.refuse();
    from.oid = source.element->oid;
    to.oid = target.element->oid;
  }
  names_.use_cast(from.oid, to.oid);
}

const NodeTree& SqlWriter::below_implicit_casts(const NodeTree& node) {
  const auto step = cast_step(node);
  if (!step || !step->implicit) return node;
  use_cast(node, *step);
  return below_implicit_casts(*step->operand);
}

std::string SqlWriter::sealed(const NodeTree& node, std::string sql) {
  return std::move(sql) + "::" + names_.type(result_type(node));
}

std::string SqlWriter::cast(const NodeTree& node, const CastStep& step) {
  use_cast(node, step);
  const ResultType type = result_type(node);
  // One cast is a change of type, then of modifier, then into a domain. Any other step beneath is another's.
  const bool is_first_step = !node.is("COERCETODOMAIN") && result_type(*step.operand).oid != type.oid;
  if (is_first_step && cast_step(*step.operand)) return sealed(node, argument(*step.operand));
  const NodeTree& operand = below_implicit_casts(*step.operand);
  // 'a'::varchar(3) is a cast of a varchar. Only an interval reads its text with the modifier.
  const bool only_adds_modifier = operand.is("CONST") && type.typmod >= 0 && type.oid != kIntervalOid &&
                                  result_type(operand) == ResultType{type.oid};
  if (only_adds_modifier) return sealed(node, untyped_constant(operand, names_));
  if (!operand.is("ARRAYEXPR") || operand["elements"].is_null()) return sealed(node, coerced(operand));
  // A cast that is written right on ARRAY[...] goes to its elements, and gives them all one modifier.
  const bool modifiers_differ = result_type(operand).typmod < 0 && has_modified_element(operand);
  return sealed(node, modifiers_differ ? array(operand) + "::anyarray" : sealed(operand, array(operand)));
}

std::string SqlWriter::collate(const NodeTree& node, const std::string& operand) {
  const Oid collation = node[node.has("collOid") ? "collOid" : "collation"].oid();
  return fmt::format("({} COLLATE {})", operand, names_.qualified(ObjectNames::kCollations, collation));
}

std::string SqlWriter::constant(const NodeTree& node) { return typed_constant(node, names_); }

std::string SqlWriter::column(const NodeTree& node) {
  if (node["varno"].integer() != 1) node["varno"].refuse();
  if (node["varlevelsup"].integer() != 0) node["varlevelsup"].refuse();
  const std::int32_t number = node["varattno"].integer();
  return number == 0 ? "(" + names_.own_table(relation_) + ".*)" : names_.column(relation_, number);
}

std::string SqlWriter::domain_value(const NodeTree& node) {
  if (relation_ != Oid{}) node.refuse();
  return "VALUE";
}

std::string SqlWriter::logic(const NodeTree& node) {
  const std::string word = node["boolop"].text();
  const NodeTree& first = node["args"].item(0);
  if (word == "not") return "(NOT " + coerced(first) + ")";
  if (word != "and" && word != "or") node["boolop"].refuse();
  Words operands = all_coerced(node["args"]);
  // The grammar makes one list of (a AND b) AND c, but not of a BETWEEN that comes first.
  if (first.is("BOOLEXPR") && first["boolop"].text() == word) operands[0] = sealed(first, operands[0]);
  return "(" + joined(operands, word == "and" ? " AND " : " OR ") + ")";
}

std::string SqlWriter::null_test(const NodeTree& node) {
  static constexpr auto kTests = std::to_array<std::string_view>({"IS NULL", "IS NOT NULL"});
  // On a row, IS NULL would look at its members.
  static constexpr auto kWholeRowTests =
      std::to_array<std::string_view>({"IS NOT DISTINCT FROM NULL", "IS DISTINCT FROM NULL"});
  const Oid type = result_type(node["arg"]).oid;
  const bool whole_row = !node["argisrow"].flag() && (type == kRecordOid || names_.fields(type) != nullptr);
  return fmt::format("({} {})", argument(node["arg"]),
                     node["nulltesttype"].pick(whole_row ? kWholeRowTests : kTests));
}

std::string SqlWriter::boolean_test(const NodeTree& node) {
  static constexpr auto kTests =
      std::to_array<std::string_view>({"TRUE", "NOT TRUE", "FALSE", "NOT FALSE", "UNKNOWN", "NOT UNKNOWN"});
  return fmt::format("({} IS {})", coerced(node["arg"]), node["booltesttype"].pick(kTests));
}

// In `CASE x WHEN 1`, each condition is stored as a comparison of a placeholder with the value.
std::string SqlWriter::case_of(const NodeTree& node) {
  const bool compares = !node["arg"].is_null();
  std::string sql = compares ? "CASE " + argument(node["arg"]) : "CASE";
  for (const NodeTree& branch : node["args"].items()) {
    const NodeTree& condition = branch["expr"];
    if (compares) require_system_equality(condition, "CASE");
    sql += " WHEN " + coerced(compares ? condition["args"].item(1) : condition);
    sql += " THEN " + argument(branch["result"]);
  }
  return sql + " ELSE " + argument(node["defresult"]) + " END";
}

std::string SqlWriter::array(const NodeTree& node) {
  if (node["elements"].is_null()) return sealed(node, "ARRAY[]");
  return "ARRAY[" + joined(arguments(node["elements"])) + "]";
}

std::string SqlWriter::subscripts(const NodeTree& node) {
  if (!node["refassgnexpr"].is_null()) node["refassgnexpr"].refuse();
  const auto bound = [&](const NodeTree& index) { return index.is_null() ? "" : coerced(index); };
  const NodeTree& lower = node["reflowerindexpr"];
  const auto upper = node["refupperindexpr"].items();
  std::string sql = "(" + coerced(node["refexpr"]) + ")";
  for (std::size_t i = 0; i < upper.size(); ++i) {
    sql += "[" + (lower.is_null() ? "" : bound(lower.item(i)) + " : ") + bound(upper[i]) + "]";
  }
  return sql;
}

// ROW(t.*) would list the columns.
std::string SqlWriter::row_member(const NodeTree& node, std::string sql) {
  const NodeTree& value = below_implicit_casts(node);
  const bool spreads = value.is("VAR") && value["varattno"].integer() == 0;
  return spreads ? sealed(value, std::move(sql)) : std::move(sql);
}

// A row of a named type has a place for each dropped column, and none for those that were added later.
std::string SqlWriter::row(const NodeTree& node) {
  const auto members = node["args"].items();
  const auto* const fields = names_.fields(node["row_typeid"].oid());
  Words words;
  for (std::size_t i = 0; i < (fields != nullptr ? fields->size() : members.size()); ++i) {
    if (fields != nullptr && !(*fields)[i].type) continue;
    words.push_back(i < members.size() ? row_member(members[i], coerced(members[i])) : "NULL");
  }
  std::string sql = "ROW(" + joined(words) + ")";
  if (written_as(node["row_format"]) == WrittenAs::kCast) return sealed(node, std::move(sql));
  return sql;
}

std::string SqlWriter::field(const NodeTree& node) {
  const NodeTree& whole = node["arg"];
  const auto index = static_cast<std::size_t>(node["fieldnum"].integer()) - 1;
  const auto* const fields = names_.fields(result_type(whole).oid);
  std::string name;
  if (fields != nullptr && index < fields->size() && (*fields)[index].type) {
    name = (*fields)[index].name;
  } else if (fields == nullptr && whole.is("ROWEXPR")) {
    name = names_.utf8(whole["colnames"].item(index).text());
  } else if (fields == nullptr && whole.is("FUNCEXPR")) {
    name = names_.output_parameter(whole["funcid"].oid(), index);
  }
  if (name.empty()) throw Unspellable("it takes a field that has no name in the catalogs");
  return fmt::format("({}).{}", argument(whole), names_.quote(name));
}

}  // namespace walsift
