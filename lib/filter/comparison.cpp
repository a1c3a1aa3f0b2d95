#include "filter/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "filter/clauses.h"
#include "types/jsonb.h"
#include "types/numeric.h"

namespace walsift {
namespace {

using enum TypeKind;

constexpr const char* kCollateRemedy = "Add COLLATE \"C\" to compare by bytes.";

std::weak_ordering compare_integers(Bytes a, Bytes b) { return integer_of(a) <=> integer_of(b); }
std::weak_ordering compare_numerics(Bytes a, Bytes b) { return Numeric(a).compare(Numeric(b)); }
std::weak_ordering compare_bytes(Bytes a, Bytes b) { return as_text(a) <=> as_text(b); }

std::weak_ordering compare_padded(Bytes a, Bytes b) {
  const auto unpadded = [](Bytes text) { return text.first(as_text(text).find_last_not_of(' ') + 1); };
  return compare_bytes(unpadded(a), unpadded(b));
}

// NaN equals itself and is above all else.
std::weak_ordering compare_floats(Bytes a, Bytes b) {
  const double x = float_of(a);
  const double y = float_of(b);
  if (std::isnan(x) || std::isnan(y))
    return static_cast<int>(std::isnan(x)) <=> static_cast<int>(std::isnan(y));
  return std::weak_order(x, y);
}

std::weak_ordering compare_jsonb(Bytes a, Bytes b) {
  return jsonb_equal(jsonb_root(a), jsonb_root(b)) ? std::weak_ordering::equivalent
                                                   : std::weak_ordering::less;
}

// Among types that can be compared, the one of higher rank takes the other in.
int rank(const Type& type) {
  switch (type.kind) {
    case kInt4:
    case kTimestamp: return 1;
    case kInt8:
    case kTimestampTz: return 2;
    case kOid:
    case kNumeric: return 3;
    case kFloat4: return 4;
    case kFloat8: return 5;
    case kText: return type.base_oid == kBpcharOid ? 2 : 3 - 2 * static_cast<int>(type.base_oid == Oid{1043});
    default: return 0;
  }
}

std::shared_ptr<const Type> common_type(std::span<const Operand> operands, const Casts& casts) {
  std::shared_ptr<const Type> common;
  for (const Operand& operand : operands) {
    if (operand.type && operand.type->kind == kText && !is_text(*operand.type)) {
      refuse("citext, whose comparisons depend on the locale", "Cast it to text.");
    }
    if (operand.type && (!common || rank(*operand.type) > rank(*common))) common = operand.type;
  }
  if (!common || common->kind == kName) return casts.type("text");
  return common->kind == kOid ? casts.type("int8") : common;
}

Comparison comparison_for(const Type& type) {
  switch (type.kind) {
    case kBool:
    case kInt2:
    case kInt4:
    case kInt8:
    case kDate:
    case kTime:
    case kTimestamp:
    case kTimestampTz: return {compare_integers};
    case kFloat4:
    case kFloat8: return {compare_floats};
    case kNumeric: return {compare_numerics};
    case kBytea:
    case kUuid: return {compare_bytes};
    case kText: return {type.base_oid == kBpcharOid ? compare_padded : compare_bytes};
    case kEnum: return {.compare = compare_bytes, .order_obstacle = "the order of an enum"};
    case kJsonb: return {.compare = compare_jsonb, .sortable = false, .order_obstacle = "the order of jsonb"};
    default:
      refuse(fmt::format("comparisons of {}", type_name(type, -1)),
             "Only IS NULL and IS NOT NULL work on that type.");
  }
}

}  // namespace

Collation common_collation(std::span<const Operand> operands, const Table& table) {
  if (std::ranges::any_of(operands, &Operand::explicit_collation)) return Collation::kBytes;
  const Collation collation = std::ranges::max_element(operands, {}, &Operand::collation)->collation;
  if (collation == Collation::kUnsure)
    refuse("text in a collation that was created in the database", kCollateRemedy);
  if (collation != Collation::kDefault) return collation;
  return table.default_collation_is_c ? Collation::kBytes : Collation::kLocale;
}

Comparison unify(std::span<Operand> operands, bool is_in_list, const Casts& casts, const Table& table) {
  std::shared_ptr<const Type> common = common_type(operands, casts);
  Comparison comparison = comparison_for(*common);
  for (Operand& operand : operands) {
    const bool widens = common->kind == kFloat4 && !is_in_list && operand.type;
    operand = widens ? casts.cast(std::move(operand), "float8") : casts.cast(std::move(operand), common);
  }
  if (common->kind == kText && common_collation(operands, table) != Collation::kBytes) {
    comparison.order_obstacle = "the order of text outside the C collation";
  }
  return comparison;
}

}  // namespace walsift
