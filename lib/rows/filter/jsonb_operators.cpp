#include "rows/filter/jsonb_operators.h"

#include <fmt/core.h>

#include "pg/types/encoding.h"
#include "pg/types/jsonb.h"
#include "rows/filter/clauses.h"

namespace walsift {
namespace {

// A step of a path is both, if its text is a number.
struct Step {
  std::optional<std::string> key;
  std::optional<std::int64_t> index;
};

Step read_step(const Operand& operand, bool in_path, const Casts& casts) {
  if (!operand.constant) refuse("a jsonb key that is not a literal");
  if (!in_path && operand.type && !is_text(*operand.type)) {
    const std::optional<std::string> datum = constant_datum(casts.cast(operand, "int4"));
    return datum ? Step{.index = integer_of(to_bytes(*datum))} : Step{};
  }
  Step step{.key = constant_datum(casts.cast(operand, "text"))};
  const auto number = in_path && step.key ? parse_datum(*casts.type("int4"), *step.key) : std::nullopt;
  if (number) step.index = integer_of(to_bytes(*number));
  return step;
}

std::optional<Jsonb> follow(Jsonb value, const Step& step) {
  if (is_jsonb_object(value)) return step.key ? jsonb_member(value, *step.key) : std::nullopt;
  return step.index ? jsonb_element(value, *step.index) : std::nullopt;
}

Value as_text_value(const Type& type, const Jsonb& value, RowContext& context) {
  if (value.kind == Jsonb::Kind::kNull) return {};
  if (value.kind == Jsonb::Kind::kString) return stored_value(value.bytes);
  context.scratch.clear();
  append_jsonb_text(type, value, context.scratch);
  const std::optional<std::string> text = to_stored_text(type, context.scratch.text());
  return text ? stored_value(context.arena.copy(to_bytes(*text))) : Value{Value::State::kUnknown};
}

}  // namespace

Operand jsonb_operation(std::string_view op, std::span<const Operand> operands, const Casts& casts) {
  const std::shared_ptr<const Type> type = operands.front().type;
  if (!type || type->kind != TypeKind::kJsonb) refuse(fmt::format("{} on anything but jsonb", op));
  const bool is_path = op.starts_with('#');
  const bool to_text = op.ends_with(">>");
  std::vector<Step> steps;
  for (const Operand& operand : operands.subspan(1)) steps.push_back(read_step(operand, is_path, casts));

  return derive(operands.front(), to_text ? casts.type("text") : type, [=](Bytes datum, RowContext& context) {
    std::optional<Jsonb> value = jsonb_root(datum);
    // A scalar is stored as an array of one, and PostgreSQL's -> lets that show.
    if (!is_path && value->kind != Jsonb::Kind::kContainer) value = {Jsonb::Kind::kContainer, datum};
    for (const Step& step : steps) value = value ? follow(*value, step) : value;
    if (!value) return Value{};
    return to_text ? as_text_value(*type, *value, context) : stored_value(jsonb_datum(*value, context.arena));
  });
}

}  // namespace walsift
