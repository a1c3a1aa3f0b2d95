// SQL/JSON: the constructors and IS JSON of 16, and the queries of 17.

#include <fmt/format.h>

#include <array>

#include "catalog/expression/sql_writer.h"

namespace walsift {
namespace {

enum class JsonFormat : std::uint8_t { kUnstated, kJson, kJsonb };

JsonFormat json_format_of(const NodeTree& format) {
  static constexpr std::array kFormats{JsonFormat::kUnstated, JsonFormat::kJson, JsonFormat::kJsonb};
  return format["format_type"].pick(kFormats);
}

std::string json_format_clause(const NodeTree& format) {
  static constexpr auto kEncodings =
      std::to_array<std::string_view>({"", " ENCODING UTF8", " ENCODING UTF16", " ENCODING UTF32"});
  if (json_format_of(format) != JsonFormat::kJson) return "";
  return fmt::format(" FORMAT JSON{}", format["encoding"].pick(kEncodings));
}

std::string_view json_unique_keys(const NodeTree& flag) { return flag.flag() ? " WITH UNIQUE KEYS" : ""; }

}  // namespace

std::string SqlWriter::json_value(const NodeTree& node) {
  return coerced(node["raw_expr"]) + json_format_clause(node["format"]);
}

// With no FORMAT clause, the server notes JSONB for a jsonb, and JSON for any other type.
std::string SqlWriter::json_returning(const NodeTree& node) {
  const NodeTree& returning = node["returning"];
  const NodeTree& format = returning["format"];
  const ResultType type = result_type(returning);
  const bool stated = type.oid == kJsonbOid || format["encoding"].integer() != 0;
  return " RETURNING " + names_.type(type) + (stated ? json_format_clause(format) : "");
}

std::string SqlWriter::json_constructor(const NodeTree& node) {
  enum Constructor : std::uint8_t { kObject = 1, kArray = 2, kParse = 5, kScalar = 6, kSerialize = 7 };
  const Words values = arguments(node["args"]);
  // With no values, the grammar has no place for it.
  const std::string_view nulls = values.empty()                  ? ""
                                 : node["absent_on_null"].flag() ? " ABSENT ON NULL"
                                                                 : " NULL ON NULL";
  // With the field for its query, 19 gave JSON_ARRAY(SELECT ...) the number 3, which moves the later ones.
  const std::int32_t stored = node["type"].integer();
  if (stored == kArray + 1) node["type"].refuse();
  switch (stored > kArray && node.has("orig_query") ? stored - 1 : stored) {
    case kObject: {
      if (values.size() % 2 != 0) node["args"].refuse();
      Words pairs;
      for (std::size_t i = 0; i < values.size(); i += 2) pairs.push_back(values[i] + " : " + values[i + 1]);
      return fmt::format("JSON_OBJECT({}{}{}{})", joined(pairs), nulls, json_unique_keys(node["unique"]),
                         json_returning(node));
    }
    case kArray: return fmt::format("JSON_ARRAY({}{}{})", joined(values), nulls, json_returning(node));
    case kParse: return fmt::format("JSON({}{})", joined(values), json_unique_keys(node["unique"]));
    case kScalar: return fmt::format("JSON_SCALAR({})", joined(values));
    case kSerialize: return fmt::format("JSON_SERIALIZE({}{})", joined(values), json_returning(node));
    default: node["type"].refuse();
  }
}

std::string SqlWriter::json_test(const NodeTree& node) {
  static constexpr auto kItems = std::to_array<std::string_view>({"", " OBJECT", " ARRAY", " SCALAR"});
  return fmt::format("({} IS JSON{}{})", coerced(node["expr"]), node["item_type"].pick(kItems),
                     json_unique_keys(node["unique_keys"]));
}

std::string SqlWriter::json_behavior(const NodeTree& node, std::string_view event) {
  static constexpr auto kBehaviors = std::to_array<std::string_view>(
      {"NULL", "ERROR", "EMPTY", "TRUE", "FALSE", "UNKNOWN", "EMPTY ARRAY", "EMPTY OBJECT", "DEFAULT"});
  if (node.is_null()) return "";
  const std::string_view behavior = node["btype"].pick(kBehaviors);
  return fmt::format(" {}{} ON {}", behavior, behavior == "DEFAULT" ? " " + coerced(node["expr"]) : "",
                     event);
}

std::string SqlWriter::json_query(const NodeTree& node) {
  static constexpr auto kFunctions =
      std::to_array<std::string_view>({"JSON_EXISTS", "JSON_QUERY", "JSON_VALUE"});
  static constexpr auto kWrappers = std::to_array<std::string_view>(
      {"", " WITHOUT WRAPPER", " WITH CONDITIONAL WRAPPER", " WITH UNCONDITIONAL WRAPPER"});
  const std::string_view function = node["op"].pick(kFunctions);
  const NodeTree& document = node["formatted_expr"];
  std::string sql = fmt::format("{}({}{}, {}", function, coerced(document),
                                document.is("JSONVALUEEXPR") ? "" : json_format_clause(node["format"]),
                                coerced(node["path_spec"]));
  Words passed = all_coerced(node["passing_values"]);
  for (std::size_t i = 0; i < passed.size(); ++i) {
    passed[i] += " AS " + names_.quote(names_.utf8(node["passing_names"].item(i).text()));
  }
  if (!passed.empty()) sql += " PASSING " + joined(passed);
  if (function == "JSON_VALUE") sql += json_returning(node);
  if (function == "JSON_QUERY") {
    if (json_format_of(node["returning"]["format"]) != JsonFormat::kUnstated) sql += json_returning(node);
    sql += node["wrapper"].pick(kWrappers);
    if (node["omit_quotes"].flag()) sql += " OMIT QUOTES";
  }
  return sql + json_behavior(node["on_empty"], "EMPTY") + json_behavior(node["on_error"], "ERROR") + ")";
}

}  // namespace walsift
