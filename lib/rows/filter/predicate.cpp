#include "rows/filter/predicate.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/human.h"
#include "rows/filter/clauses.h"
#include "rows/filter/comparison.h"
#include "rows/filter/jsonb_operators.h"

namespace walsift {
namespace {

using Kind = Expression::Kind;
using State = Value::State;

bool is_stored(const Value& value) { return value.state == State::kStored; }
bool is_null(const Value& value) { return value.state == State::kNull; }
bool is(bool truth, const Value& value) { return is_stored(value) && (value.bytes[0] != 0) == truth; }

Collation collation_of(const Column& column) {
  constexpr std::array kByteOrder = {Oid{811}, Oid{950}, Oid{951}, Oid{962}, Oid{6411}};  // built in
  if (raw(column.collation) <= 100) return Collation::kDefault;
  if (std::ranges::count(kByteOrder, column.collation) > 0) return Collation::kBytes;
  return is_built_in(column.collation) ? Collation::kLocale : Collation::kUnsure;
}

Wildcard like_pattern(std::string_view pattern, std::string_view escape) {
  if (escape.size() > 1) refuse("an ESCAPE that is more than one byte");
  Wildcard wildcard;
  for (; !pattern.empty(); pattern.remove_prefix(1)) {
    if (!escape.empty() && pattern.starts_with(escape)) {
      if (pattern.size() == 1) refuse("a LIKE pattern that ends in its escape character", "Double it.");
      pattern.remove_prefix(1);
      wildcard.add_literal(pattern.front());
    } else if (pattern.front() == '%') {
      wildcard.add_any_text();
    } else if (pattern.front() == '_') {
      wildcard.add_any_character();
    } else {
      wildcard.add_literal(pattern.front());
    }
  }
  return wildcard;
}

// AND ends at the first false and OR at the first true. Short of that, an unknown term outweighs a NULL.
Evaluator join(std::vector<Evaluator> terms, bool decisive) {
  return [terms = std::move(terms), decisive](RowContext& context) {
    Value result = boolean_value(!decisive);
    for (const Evaluator& term : terms) {
      const Value value = term(context);
      if (is(decisive, value)) return value;
      if (!is_stored(value) && result.state != State::kUnknown) result = value;
    }
    return result;
  };
}

class Compiler {
 public:
  explicit Compiler(const Table& table) : table_(table), casts_(table) {}

  Operand condition(const Expression& expression) const { return casts_.cast(compile(expression), "bool"); }

 private:
  Operand compile(const Expression& expression) const {
    const std::string& text = expression.text;
    const auto& arguments = expression.arguments;
    switch (expression.kind) {
      case Kind::kColumn: return column(find_column(table_, text));
      case Kind::kString: return {.constant = true, .literal = text};
      case Kind::kNull: return {.constant = true};
      case Kind::kBoolean: return casts_.cast({.literal = text}, "bool");
      case Kind::kNumber: return number(text);
      case Kind::kCast: return casts_.cast(compile(arguments.front()), text);
      case Kind::kCollateC: return collate(compile(arguments.front()));
      case Kind::kNot: return negation(condition(arguments.front()));
      case Kind::kAnd:
      case Kind::kOr: return junction(arguments, expression.kind == Kind::kOr);
      case Kind::kIsNull: return null_test(compile(arguments.front()));
      case Kind::kCompare: return comparison(text, compile_all(arguments));
      case Kind::kIsDistinct: return distinctness(compile_all(arguments));
      case Kind::kIn: return membership(compile_all(arguments), text == "IN");
      case Kind::kLike: return like(compile_all(arguments));
      default: return jsonb_operation(text, compile_all(arguments), casts_);
    }
  }

  std::vector<Operand> compile_all(std::span<const Expression> expressions) const {
    std::vector<Operand> operands;
    for (const Expression& expression : expressions) operands.push_back(compile(expression));
    return operands;
  }

  Operand boolean(Evaluator evaluate) const {
    return {.type = casts_.type("bool"), .evaluate = std::move(evaluate)};
  }

  Operand column(std::size_t index) const {
    return {.type = table_.columns[index].type,
            .evaluate = [index](RowContext& context) { return context.row[index]; },
            .collation = collation_of(table_.columns[index])};
  }

  Operand number(const std::string& digits) const {
    return casts_.cast({.literal = digits}, parse_datum(*casts_.type("int8"), digits) ? "int8" : "numeric");
  }

  Operand collate(Operand operand) const {
    if (!operand.type) operand = casts_.cast(std::move(operand), "text");
    operand.explicit_collation = true;
    return operand;
  }

  static Operand negation(const Operand& operand) {
    return derive(operand, operand.type,
                  [](Bytes truth, RowContext& /*context*/) { return boolean_value(truth[0] == 0); });
  }

  Operand junction(std::span<const Expression> arguments, bool is_or) const {
    std::vector<Evaluator> terms;
    for (const Expression& argument : arguments) terms.push_back(condition(argument).evaluate);
    return boolean(join(std::move(terms), is_or));
  }

  Operand null_test(Operand operand) const {
    if (!operand.type) operand = casts_.cast(std::move(operand), "text");
    if (operand.type->kind == TypeKind::kComposite) refuse("IS NULL on a composite, which tests its fields");
    return boolean([inner = std::move(operand.evaluate)](RowContext& context) {
      const Value value = inner(context);
      return value.state == State::kUnknown ? value : boolean_value(is_null(value));
    });
  }

  Operand comparison(std::string_view op, std::vector<Operand> sides) const {
    const Comparison how = unify(sides, false, casts_, table_);
    const bool if_less = op.find('<') != std::string_view::npos;
    const bool if_equal = op.find('=') != std::string_view::npos;
    const bool if_greater = op.find('>') != std::string_view::npos;
    if (if_less != if_greater && !how.order_obstacle.empty()) {
      refuse(how.order_obstacle,
             is_text(*sides[0].type) ? "Add COLLATE \"C\" to compare by bytes." : "Use =, <> or IN.");
    }
    return boolean([=, left = sides[0].evaluate, right = sides[1].evaluate](RowContext& context) {
      const Value a = left(context);
      const Value b = right(context);
      if (!is_stored(a) || !is_stored(b)) return is_null(a) || is_null(b) ? Value{} : Value{State::kUnknown};
      const std::weak_ordering order = how.compare(a.bytes, b.bytes);
      if (std::is_eq(order)) return boolean_value(if_equal);
      return boolean_value(std::is_lt(order) ? if_less : if_greater);
    });
  }

  Operand distinctness(std::vector<Operand> sides) const {
    const Comparison how = unify(sides, false, casts_, table_);
    return boolean([how, left = sides[0].evaluate, right = sides[1].evaluate](RowContext& context) {
      const Value a = left(context);
      const Value b = right(context);
      if (a.state == State::kUnknown || b.state == State::kUnknown) return Value{State::kUnknown};
      if (is_null(a) || is_null(b)) return boolean_value(a.state != b.state);
      return boolean_value(std::is_neq(how.compare(a.bytes, b.bytes)));
    });
  }

  // As in PostgreSQL, the literals form one set and each other item is compared on its own.
  Operand membership(const std::vector<Operand>& operands, bool is_in_list) const {
    std::vector<Operand> set = {operands.front()};
    std::vector<Evaluator> terms;
    for (const Operand& item : std::span(operands).subspan(1)) {
      if (item.constant) {
        set.push_back(item);
      } else {
        terms.push_back(comparison("=", {operands.front(), item}).evaluate);
      }
    }
    if (set.size() > 1) terms.push_back(set_test(set, is_in_list && set.size() > 2).evaluate);
    return boolean(join(std::move(terms), true));
  }

  Operand set_test(std::vector<Operand> operands, bool is_in_list) const {
    const Comparison how = unify(operands, is_in_list, casts_, table_);
    std::vector<std::string> members;
    for (const Operand& item : std::span(operands).subspan(1)) {
      if (std::optional<std::string> datum = constant_datum(item)) members.push_back(std::move(*datum));
    }
    const Value otherwise = members.size() + 1 < operands.size() ? Value{} : boolean_value(false);
    const auto less = [how](std::string_view a, std::string_view b) {
      return std::is_lt(how.compare(to_bytes(a), to_bytes(b)));
    };
    if (how.sortable) std::sort(members.begin(), members.end(), less);
    return derive(operands.front(), casts_.type("bool"), [=](Bytes datum, RowContext& /*context*/) {
      const auto equals = [&](std::string_view member) {
        return std::is_eq(how.compare(datum, to_bytes(member)));
      };
      const bool found = how.sortable
                             ? std::binary_search(members.begin(), members.end(), as_text(datum), less)
                             : std::ranges::any_of(members, equals);
      return found ? boolean_value(true) : otherwise;
    });
  }

  // Unlike comparisons, LIKE sees the padding of a char(n).
  Operand like(std::vector<Operand> operands) const {
    Operand& value = operands[0];
    if (!value.type || value.type->kind == TypeKind::kName) value = casts_.cast(std::move(value), "text");
    if (!is_text(*value.type))
      refuse(fmt::format("LIKE on {}", type_name(*value.type, -1)), "Cast it to text.");
    if (!operands[1].constant || !operands[2].constant) refuse("a LIKE pattern that is not a literal");
    common_collation(operands, table_);
    const std::optional<std::string> pattern = constant_datum(casts_.cast(operands[1], "text"));
    const std::optional<std::string> escape = constant_datum(casts_.cast(operands[2], "text"));
    if (!pattern || !escape) return constant_operand(casts_.type("bool"), std::nullopt);
    return derive(value, casts_.type("bool"),
                  [wildcard = like_pattern(*pattern, *escape), encoding = value.type->encoding](
                      Bytes text, RowContext& /*context*/) {
                    return boolean_value(wildcard.matches(as_text(text), encoding.get()));
                  });
  }

  const Table& table_;
  Casts casts_;
};

}  // namespace

void collect_columns(const Expression& expression, std::set<std::string>& names) {
  if (expression.kind == Expression::Kind::kColumn) names.insert(expression.text);
  for (const Expression& argument : expression.arguments) collect_columns(argument, names);
}

Predicate::Predicate(const Expression& condition, const Table& table)
    : condition_(Compiler(table).condition(condition).evaluate) {
  collect_columns(condition, columns_);
}

std::optional<bool> Predicate::accepts(std::span<const Value> row, RowContext& context) const {
  context.row = row;
  context.arena.clear();
  const Value result = condition_(context);
  if (result.state == State::kUnknown) return std::nullopt;
  return is(true, result);
}

std::size_t find_column(const Table& table, std::string_view name) {
  const auto found = std::ranges::find(table.columns, name, &Column::name);
  if (found != table.columns.end()) return static_cast<std::size_t>(found - table.columns.begin());
  std::vector<std::string> names;
  names.reserve(table.columns.size());
  for (const Column& column : table.columns) names.push_back(column.name);
  const std::optional<std::string> nearest = nearest_name(name, names);
  throw UsageError(fmt::format("there is no column \"{}\"", name),
                   nearest ? fmt::format("Did you mean \"{}\"?", *nearest)
                           : "Use the names that the columns have where the table is first selected.");
}

}  // namespace walsift
