#include "rows/filter/clauses.h"

#include <fmt/core.h>
#include <pg_query.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/option_names.h"
#include "pg/types/array.h"

namespace walsift {
namespace {

using Json = nlohmann::json;
using Kind = Expression::Kind;

constexpr int kMaxDepth = 200;
constexpr std::size_t kMaxNodes = 100'000;

Expression node(Kind kind, std::vector<Expression> arguments, std::string text = {}) {
  return {.kind = kind, .text = std::move(text), .arguments = std::move(arguments)};
}

Expression negated_if(bool negate, Expression expression) {
  if (!negate) return expression;
  Expression result{.kind = Kind::kNot};
  result.arguments.push_back(std::move(expression));
  return result;
}

// Anything but a literal, which may be cast.
bool is_computed(const Expression& expression) {
  if (expression.kind == Kind::kCast) return is_computed(expression.arguments.front());
  return expression.kind == Kind::kColumn || !expression.arguments.empty();
}

// The last part of a name that may be qualified.
std::string last_name(const Json& parts) { return parts.back().at("String").value("sval", ""); }

bool is_comparison(std::string_view op) {
  return op == "=" || op == "<>" || op == "<" || op == "<=" || op == ">" || op == ">=";
}

std::string describe_node(const std::string& tag, const Json& body) {
  if (tag == "FuncCall") return fmt::format("the function {}()", last_name(body.at("funcname")));
  if (tag == "SubLink") return "a subquery";
  if (tag == "CaseExpr") return "CASE";
  if (tag == "CoalesceExpr") return "COALESCE";
  if (tag == "SQLValueFunction") return "values that depend on the session, such as CURRENT_DATE";
  if (tag == "A_Indirection") return "subscripts or fields";
  if (tag == "A_ArrayExpr") return "ARRAY outside ANY and ALL";
  return "this kind of expression";
}

// Turns libpg_query's tree into an Expression.
class Reducer {
 public:
  explicit Reducer(std::string_view sql) : sql_(sql) {}

  Expression reduce(const Json& tree) {
    enter();
    Expression expression = reduce_node(tree.begin().key(), tree.front());
    spend(expression.text.size() / 64);
    --depth_;
    return expression;
  }

 private:
  void enter() {
    if (++depth_ > kMaxDepth)
      refuse(fmt::format("more than {} levels of nesting", kMaxDepth), "Simplify it.");
    spend(1);
  }

  // An operand counts each time that it is evaluated, as BETWEEN or IN within another multiplies the work.
  void spend(std::size_t nodes) {
    nodes_ += nodes;
    if (nodes_ > kMaxNodes) refuse(fmt::format("more than {} terms", kMaxNodes), "Simplify it.");
  }

  std::vector<Expression> reduce_all(const Json& trees) {
    std::vector<Expression> expressions;
    for (const Json& tree : trees) expressions.push_back(reduce(tree));
    return expressions;
  }

  Expression reduce_node(const std::string& tag, const Json& body) {
    if (tag == "ColumnRef") return column(body.at("fields"));
    if (tag == "A_Const") return constant(body);
    if (tag == "A_Expr") return operation(body);
    if (tag == "BooleanTest") return truth_test(body);
    if (tag == "TypeCast") return node(Kind::kCast, {reduce(body.at("arg"))}, cast_name(body, false));
    if (tag == "NullTest") {
      return negated_if(body.at("nulltesttype") != "IS_NULL", node(Kind::kIsNull, {reduce(body.at("arg"))}));
    }
    if (tag == "BoolExpr") {
      const Kind joined = body.at("boolop") == "AND_EXPR" ? Kind::kAnd : Kind::kOr;
      return node(body.at("boolop") == "NOT_EXPR" ? Kind::kNot : joined, reduce_all(body.at("args")));
    }
    if (tag != "CollateClause") refuse(describe_node(tag, body));
    const std::string collation = last_name(body.at("collname"));
    if (collation != "C" && collation != "POSIX") refuse("a collation other than \"C\"");
    return node(Kind::kCollateC, {reduce(body.at("arg"))});
  }

  static Expression column(const Json& fields) {
    if (fields.size() != 1 || !fields.front().contains("String")) {
      refuse("a qualified column name", "Write the column's name alone.");
    }
    return node(Kind::kColumn, {}, last_name(fields));
  }

  Expression constant(const Json& body) const {
    if (body.contains("sval")) return node(Kind::kString, {}, body.at("sval").value("sval", ""));
    if (body.contains("fval")) return node(Kind::kNumber, {}, body.at("fval").at("fval"));
    if (body.contains("ival")) return node(Kind::kNumber, {}, integer_text(body));
    if (body.contains("boolval"))
      return node(Kind::kBoolean, {}, body.at("boolval").value("boolval", false) ? "true" : "false");
    if (!body.contains("isnull")) refuse("a bit string");
    return node(Kind::kNull, {});
  }

  // libpg_query 15 leaves out the value of a negative integer, as if it were 0.
  std::string integer_text(const Json& body) const {
    if (body.at("ival").contains("ival")) return body.at("ival").at("ival").dump();
    std::string_view text = sql_.substr(body.at("location").get<std::size_t>());
    const std::string_view signs = text.substr(0, text.find_first_not_of("-( \t\r\n"));
    text.remove_prefix(signs.size());
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
    if (digits.empty() || signs.find("--") != std::string_view::npos) refuse("a comment within a number");
    return fmt::format("-{}", digits);
  }

  static std::string cast_name(const Json& cast, bool array) {
    const Json& type = cast.at("typeName");
    if (type.contains("typmods")) refuse("a cast to a length or precision", "Cast to the plain type.");
    if (type.contains("arrayBounds") != array) refuse("an array outside ANY, ALL and paths");
    return last_name(type.at("names"));
  }

  Expression truth_test(const Json& body) {
    const std::string test = body.at("booltesttype");
    const bool negative = test.starts_with("IS_NOT");
    // The cast refuses an operand that is no boolean.
    Expression operand = node(Kind::kCast, {reduce(body.at("arg"))}, "bool");
    if (test.ends_with("UNKNOWN")) return negated_if(negative, node(Kind::kIsNull, {operand}));
    const Expression truth = node(Kind::kBoolean, {}, test.ends_with("TRUE") ? "true" : "false");
    return negated_if(!negative, node(Kind::kIsDistinct, {operand, truth}));
  }

  // Of ARRAY[...] or '{...}', under any casts. As in PostgreSQL, ARRAY['a'] with no cast is text[].
  std::vector<Expression> elements(const Json& tree, bool is_cast = false) {
    enter();
    std::vector<Expression> found;
    if (tree.contains("TypeCast")) {
      const std::string type = cast_name(tree.front(), true);
      found = elements(tree.front().at("arg"), true);
      for (Expression& element : found) element = node(Kind::kCast, {element}, type);
    } else if (tree.contains("A_ArrayExpr")) {
      found = reduce_all(tree.front().value("elements", Json::array()));
      const bool untyped = std::ranges::all_of(
          found, [](const Expression& e) { return e.kind == Kind::kString || e.kind == Kind::kNull; });
      for (Expression& element : found) {
        if (untyped && !is_cast) element = node(Kind::kCast, {element}, "text");
      }
    } else {
      found = literal_elements(reduce(tree));
    }
    --depth_;
    return found;
  }

  static std::vector<Expression> literal_elements(const Expression& literal) {
    const auto array = literal.kind == Kind::kString ? split_array(literal.text) : std::nullopt;
    if (!array) refuse("an array that is not a list of values", "Write ARRAY['a', 'b'] or '{a,b}'.");
    std::vector<Expression> found;
    for (const auto& element : array->elements) {
      found.push_back(node(element ? Kind::kString : Kind::kNull, {}, element.value_or("")));
    }
    return found;
  }

  static Expression with_first(Kind kind, Expression first, std::vector<Expression> rest, std::string text) {
    rest.insert(rest.begin(), std::move(first));
    return node(kind, std::move(rest), std::move(text));
  }

  static Expression binary(const std::string& op, Expression left, Expression right,
                           Expression escape = node(Kind::kString, {}, "\\")) {
    if (is_comparison(op)) return node(Kind::kCompare, {std::move(left), std::move(right)}, op);
    if (op == "->" || op == "->>") return node(Kind::kJsonStep, {std::move(left), std::move(right)}, op);
    if (op != "~~" && op != "!~~") refuse(op.ends_with("~~*") ? "ILIKE" : fmt::format("the operator {}", op));
    return negated_if(op == "!~~", node(Kind::kLike, {std::move(left), std::move(right), std::move(escape)}));
  }

  Expression plain_operation(const std::string& op, const Json& left, const Json& right) {
    if (op == "#>" || op == "#>>") return with_first(Kind::kJsonPath, reduce(left), elements(right), op);
    if (right.contains("FuncCall") && last_name(right.front().at("funcname")) == "like_escape" &&
        op.ends_with("~~")) {
      const std::vector<Expression> parts = reduce_all(right.front().value("args", Json::array()));
      if (parts.size() == 2) return binary(op, reduce(left), parts[0], parts[1]);
    }
    return binary(op, reduce(left), reduce(right));
  }

  Expression membership(const Json& left, std::vector<Expression> items, std::string form) {
    const std::size_t before = nodes_;
    Expression value = reduce(left);
    spend((nodes_ - before) * static_cast<std::size_t>(std::ranges::count_if(items, is_computed)));
    return with_first(Kind::kIn, std::move(value), std::move(items), std::move(form));
  }

  Expression quantified(const std::string& op, bool all, const Json& left, const Json& right) {
    if (op == (all ? "<>" : "=")) return negated_if(all, membership(left, elements(right), "ANY"));
    Expression joined = node(all ? Kind::kAnd : Kind::kOr, {});
    for (Expression& element : elements(right))
      joined.arguments.push_back(binary(op, reduce(left), std::move(element)));
    return joined;
  }

  Expression between(const Json& value, const Json& low, const Json& high) {
    return node(Kind::kAnd,
                {binary(">=", reduce(value), reduce(low)), binary("<=", reduce(value), reduce(high))});
  }

  Expression operation(const Json& body) {
    const std::string kind = body.at("kind");
    const std::string op = last_name(body.at("name"));
    if (!body.contains("lexpr")) refuse(fmt::format("the prefix operator {}", op));
    const Json& left = body.at("lexpr");
    const Json& right = body.at("rexpr");
    if (kind == "AEXPR_OP" || kind.ends_with("LIKE")) return plain_operation(op, left, right);
    if (kind.starts_with("AEXPR_OP_")) return quantified(op, kind.ends_with("ALL"), left, right);
    if (kind.ends_with("DISTINCT")) {
      return negated_if(kind != "AEXPR_DISTINCT", node(Kind::kIsDistinct, {reduce(left), reduce(right)}));
    }
    if (!right.contains("List")) refuse(kind == "AEXPR_SIMILAR" ? "SIMILAR TO" : "NULLIF");
    const Json& items = right.front().at("items");
    if (kind == "AEXPR_IN") return negated_if(op != "=", membership(left, reduce_all(items), "IN"));
    Expression range = between(left, items.at(0), items.at(1));
    if (kind.ends_with("SYM")) range = node(Kind::kOr, {range, between(left, items.at(1), items.at(0))});
    return negated_if(op.starts_with("NOT"), std::move(range));
  }

  std::string_view sql_;
  int depth_ = 0;
  std::size_t nodes_ = 0;
};

Json parse_statements(const std::string& sql) {
  const PgQueryParseResult result = pg_query_parse(sql.c_str());
  const bool failed = result.error != nullptr;
  const std::string text = failed ? result.error->message : result.parse_tree;
  pg_query_free_parse_result(result);
  if (failed)
    throw UsageError(text, "Write SCHEMA.TABLE [(COLUMN, ...)] [WHERE (CONDITION)], parentheses included.");
  Json tree = Json::parse(text, nullptr, false);
  if (tree.is_discarded()) throw UsageError("a literal is not UTF-8");
  return std::move(tree.at("stmts"));
}

}  // namespace

void refuse(std::string_view what, std::string remedy) {
  if (remedy.empty()) {
    remedy =
        "It may use comparisons, AND, OR, NOT, IN, BETWEEN, IS NULL, IS DISTINCT FROM, LIKE, casts of "
        "literals, "
        "and jsonb's ->, ->>, #> and #>>.";
  }
  throw UsageError(fmt::format("a row filter cannot use {}", what), std::move(remedy));
}

void parse_clauses(std::string_view text, TableEntry& entry) {
  const std::string sql = fmt::format("CREATE PUBLICATION p FOR TABLE \"t\" {}", text);
  const Json statements = parse_statements(sql);
  const Json& publication = statements.at(0).at("stmt").front();
  if (statements.size() > 1 || publication.at("pubobjects").size() > 1 || publication.contains("options")) {
    throw UsageError("it has more than a table's entry", worded("Give one <table> for each table."));
  }
  const Json& table = publication.at("pubobjects").front().front().at("pubtable");
  for (const Json& column : table.value("columns", Json::array())) {
    const std::string name = column.front().at("sval");
    if (std::ranges::count(entry.columns, name) > 0)
      throw UsageError(fmt::format("it lists the column \"{}\" twice", name));
    entry.columns.push_back(name);
  }
  if (table.contains("whereClause")) entry.where = Reducer(sql).reduce(table.at("whereClause"));
}

}  // namespace walsift
