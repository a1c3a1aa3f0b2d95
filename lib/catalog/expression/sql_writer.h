// Writes the nodes of one stored expression as SQL.
//
// The aim is the same tree on the server that reads it, and three habits serve it:
// - Every result is one operand, in parentheses if need be, so no precedence matters.
// - Where the server chooses among functions or operators, the arguments have their implicit casts written
//   out, so only the original can match. Where the place itself demands a type, the server adds them again.
// - Where the grammar would merge two nodes, a cast that changes nothing keeps them apart.
//
// A colon always has a space after it, or psql might take it for the start of a variable.
#pragma once

#include "catalog/expression/object_names.h"

namespace walsift {

class SqlWriter {
 public:
  using Words = std::vector<std::string>;

  SqlWriter(ObjectNames& names, Oid relation) : names_(names), relation_(relation) {}

  // For a place that demands a type: without the implicit casts at its top.
  std::string coerced(const NodeTree& node);
  Words all_coerced(const NodeTree& list);

 private:
  // sql_writer.cpp
  std::string argument(const NodeTree& node);
  Words arguments(const NodeTree& list);
  static std::string joined(const Words& words, std::string_view separator = ", ");
  std::string write(const NodeTree& node);
  const NodeTree& below_implicit_casts(const NodeTree& node);
  void use_cast(const NodeTree& node, const CastStep& step);
  std::string cast(const NodeTree& node, const CastStep& step);
  std::string sealed(const NodeTree& node, std::string sql);
  std::string collate(const NodeTree& node, const std::string& operand);
  std::string constant(const NodeTree& node);
  std::string column(const NodeTree& node);
  std::string domain_value(const NodeTree& node);
  std::string logic(const NodeTree& node);
  std::string null_test(const NodeTree& node);
  std::string boolean_test(const NodeTree& node);
  std::string case_of(const NodeTree& node);
  std::string array(const NodeTree& node);
  std::string subscripts(const NodeTree& node);
  std::string row(const NodeTree& node);
  std::string row_member(const NodeTree& node, std::string sql);
  std::string field(const NodeTree& node);

  // calls.cpp
  std::string call(const NodeTree& node);
  std::optional<std::string> keyword_call(const NodeTree& node);
  std::string named_argument(const NodeTree& node);
  std::string session_value(const NodeTree& node);
  std::string coalesce(const NodeTree& node);
  std::string extreme(const NodeTree& node);
  std::string operation(const NodeTree& node);
  std::string infix(const NodeTree& operands, std::string_view symbol);
  std::string quantified(const NodeTree& node);
  std::string row_comparison(const NodeTree& node);
  std::string distinct(const NodeTree& node);
  std::string null_if(const NodeTree& node);
  void require_system_equality(const NodeTree& comparison, std::string_view syntax);

  // xml.cpp
  std::string xml(const NodeTree& node);
  std::string xml_name(const NodeTree& token);
  Words xml_named_values(const NodeTree& node);

  // json.cpp
  std::string json_value(const NodeTree& node);
  std::string json_returning(const NodeTree& node);
  std::string json_constructor(const NodeTree& node);
  std::string json_test(const NodeTree& node);
  std::string json_query(const NodeTree& node);
  std::string json_behavior(const NodeTree& node, std::string_view event);

  ObjectNames& names_;
  Oid relation_;
};

}  // namespace walsift
