#include "rows/filter/operand.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/cursor.h"
#include "base/option_names.h"
#include "pg/time.h"
#include "rows/filter/clauses.h"

namespace walsift {
namespace {

using enum TypeKind;
using Conversion = std::function<Value(Bytes, RowContext&)>;

constexpr auto kCastTargets = std::to_array<std::pair<std::string_view, std::uint32_t>>({
    {"bool", 16},     {"bytea", 17},     {"char", 18},        {"name", 19},          {"int8", 20},
    {"int2", 21},     {"int4", 23},      {"text", 25},        {"oid", 26},           {"cidr", 650},
    {"float4", 700},  {"float8", 701},   {"inet", 869},       {"bpchar", 1042},      {"varchar", 1043},
    {"date", 1082},   {"time", 1083},    {"timestamp", 1114}, {"timestamptz", 1184}, {"interval", 1186},
    {"timetz", 1266}, {"numeric", 1700}, {"uuid", 2950},      {"pg_lsn", 3220},      {"jsonb", 3802},
    {"money", 790},
});

constexpr Value kUnknown{Value::State::kUnknown};

template <class T>
Value keep(T value, RowContext& context) {
  return stored_value(context.arena.copy({reinterpret_cast<const std::uint8_t*>(&value), sizeof(T)}));
}

Value keep_text(const std::optional<std::string>& text, RowContext& context) {
  return text ? stored_value(context.arena.copy(to_bytes(*text))) : kUnknown;
}

bool is_integer(const Type& type) { return type.kind == kInt2 || type.kind == kInt4 || type.kind == kInt8; }

Value unchanged(Bytes datum, RowContext& /*context*/) { return stored_value(datum); }

Value without_padding(Bytes datum, RowContext& /*context*/) {
  return stored_value(datum.first(as_text(datum).find_last_not_of(' ') + 1));
}

// Through the value's text, which is how PostgreSQL converts all of these too.
Conversion through_text(std::shared_ptr<const Type> from, std::shared_ptr<const Type> to) {
  return [from = std::move(from), to = std::move(to)](Bytes datum, RowContext& context) {
    context.scratch.clear();
    append_datum_text(*from, datum, context.scratch);
    return keep_text(parse_datum(*to, context.scratch.text()), context);
  };
}

// A date after the last timestamp still sorts before infinity.
Value date_to_timestamp(Bytes datum, RowContext& context) {
  const std::int64_t days = integer_of(datum);
  if (days == kDateInfinity) return keep(kTimestampInfinity, context);
  if (days == kDateMinusInfinity) return keep(kTimestampMinusInfinity, context);
  constexpr std::int64_t kMaxDays = INT64_MAX / kMicrosPerDay;
  return keep(std::clamp(days, -kMaxDays, kMaxDays) * kMicrosPerDay, context);
}

Conversion to_text(const std::shared_ptr<const Type>& from, const std::shared_ptr<const Type>& to) {
  if (from->base_oid == kBpcharOid && to->base_oid != kBpcharOid) return without_padding;
  if (from->kind == kText || from->kind == kJson) return unchanged;
  const bool printed_alike = is_integer(*from) || from->kind == kNumeric || from->kind == kName ||
                             from->kind == kUuid || from->kind == kEnum || from->kind == kJsonb;
  return printed_alike ? through_text(from, to) : nullptr;
}

// Null if the conversion could fail or round, or depends on the session's settings.
Conversion find_conversion(const std::shared_ptr<const Type>& from, const std::shared_ptr<const Type>& to) {
  if (from->base_oid == to->base_oid) return unchanged;
  if (is_text(*to)) return to_text(from, to);
  if (is_integer(*from) && is_integer(*to)) return from->kind <= to->kind ? unchanged : nullptr;
  const bool to_float = to->kind == kFloat4 || to->kind == kFloat8;
  if (is_integer(*from) && (to_float || to->kind == kNumeric)) return through_text(from, to);
  if (from->kind == kNumeric && to_float) return through_text(from, to);
  if (from->kind == kFloat4 && to->kind == kFloat8) return unchanged;
  if (from->kind == kCidr && to->kind == kInet) return unchanged;
  if (from->kind == kDate && to->kind == kTimestamp) return date_to_timestamp;
  if (from->kind == kOid && to->kind == kInt8) {
    return [](Bytes datum, RowContext& context) { return keep(integer_of(datum) & UINT32_MAX, context); };
  }
  return nullptr;
}

Operand parse_literal(std::string_view text, const std::shared_ptr<const Type>& type) {
  std::optional<std::string> datum = parse_datum(*type, text);
  if (!datum) {
    throw UsageError(fmt::format("'{}' cannot be read as {}", text, type_name(*type, -1)),
                     type->kind == kMoney
                         ? worded("Write a plain amount, such as '1200.50'. That needs a known "
                                  "lc_monetary, which <lc-monetary> can name.")
                         : "Write the value as PostgreSQL prints it.");
  }
  return constant_operand(type, std::move(datum));
}

// A number fits a narrower type if its digits do.
Operand narrow_constant(const Operand& operand, const std::shared_ptr<const Type>& target) {
  const std::optional<std::string> datum = constant_datum(operand);
  if (!datum) return constant_operand(target, std::nullopt);
  if (is_integer(*operand.type)) return parse_literal(std::to_string(integer_of(to_bytes(*datum))), target);
  Buffer text;
  append_datum_text(*operand.type, to_bytes(*datum), text);
  return parse_literal(text.text(), target);
}

}  // namespace

Value boolean_value(bool truth) {
  static constexpr std::array<std::uint8_t, 2> kBytes = {0, 1};
  return stored_value(Bytes(kBytes).subspan(truth ? 1 : 0, 1));
}

Operand constant_operand(std::shared_ptr<const Type> type, std::optional<std::string> datum) {
  auto evaluate = [datum = std::move(datum)](RowContext& /*context*/) {
    return datum ? stored_value(to_bytes(*datum)) : Value{};
  };
  return {.type = std::move(type), .evaluate = std::move(evaluate), .constant = true};
}

std::optional<std::string> constant_datum(const Operand& operand) {
  RowContext context;
  const Value value = operand.evaluate(context);
  if (value.state == Value::State::kNull) return std::nullopt;
  if (value.state != Value::State::kStored) refuse("a literal that is out of range", "Use a smaller one.");
  return std::string(as_text(value.bytes));
}

Operand derive(Operand from, std::shared_ptr<const Type> type, Conversion function) {
  from.type = std::move(type);
  from.evaluate = [inner = std::move(from.evaluate), function = std::move(function)](RowContext& context) {
    const Value value = inner(context);
    if (value.state == Value::State::kPrinted) return kUnknown;
    return value.state == Value::State::kStored ? function(value.bytes, context) : value;
  };
  if (from.constant) from.evaluate = constant_operand(nullptr, constant_datum(from)).evaluate;
  return from;
}

// citext is stored as text, but compares by the locale's idea of case.
bool is_text(const Type& type) { return type.kind == kText && is_built_in(type.base_oid); }

std::int64_t integer_of(Bytes datum) {
  switch (datum.size()) {
    case 1: return datum[0];
    case 2: return load<std::int16_t>(datum.data());
    case 4: return load<std::int32_t>(datum.data());
    default: return read_at<std::int64_t>(datum, 0, "integer");
  }
}

double float_of(Bytes datum) {
  return datum.size() == 4 ? load<float>(datum.data()) : read_at<double>(datum, 0, "float");
}

std::shared_ptr<const Type> Casts::type(std::string_view name) const {
  for (const auto& [known, oid] : kCastTargets) {
    if (name != known) continue;
    Type type{.oid = Oid{oid},
              .base_oid = Oid{oid},
              .name = std::string(name),
              .kind = base_type_kind(Oid{oid}, name)};
    if (!table_.columns.empty()) {
      type.major = table_.columns.front().type->major;
      type.money = table_.columns.front().type->money;
      type.encoding = table_.columns.front().type->encoding;
    }
    return std::make_shared<const Type>(std::move(type));
  }
  for (const Column& column : table_.columns) {
    if ((column.type->kind == kEnum || column.type->kind == kMacAddress) && column.type->name == name)
      return column.type;
  }
  refuse(fmt::format("a cast to {}", name));
}

Operand Casts::cast(Operand operand, const std::shared_ptr<const Type>& target) const {
  if (!operand.type)
    return operand.literal ? parse_literal(*operand.literal, target) : constant_operand(target, std::nullopt);
  if (Conversion conversion = find_conversion(operand.type, target)) {
    if (operand.type->kind != kText && operand.type->kind != kName) operand.collation = Collation::kDefault;
    return derive(std::move(operand), target, std::move(conversion));
  }
  const bool number = is_integer(*operand.type) || operand.type->kind == kNumeric;
  if (operand.constant &&
      ((number && (is_integer(*target) || target->kind == kOid)) || is_text(*operand.type))) {
    return narrow_constant(operand, target);
  }
  refuse(fmt::format("{} as {}", type_name(*operand.type, -1), type_name(*target, -1)));
}

}  // namespace walsift
