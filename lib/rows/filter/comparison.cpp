#include "rows/filter/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/cursor.h"
#include "pg/time.h"
#include "pg/types/jsonb.h"
#include "pg/types/numeric.h"
#include "rows/filter/clauses.h"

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

std::weak_ordering compare_positions(Bytes a, Bytes b) {
  return read_at<std::uint64_t>(a, 0, "LSN") <=> read_at<std::uint64_t>(b, 0, "LSN");
}

// A month counts as 30 days, and a day as 24 hours.
std::weak_ordering compare_intervals(Bytes a, Bytes b) {
  const auto length = [](Bytes datum) {
    const auto [days, months] = read_at<std::array<std::int32_t, 2>>(datum, 8, "interval");
    return load<std::int64_t>(datum.data()) + (days + __int128_t{30} * months) * kMicrosPerDay;
  };
  return length(a) <=> length(b);
}

// By the time in UTC, and then by the zone.
std::weak_ordering compare_zoned_times(Bytes a, Bytes b) {
  const auto key = [](Bytes datum) {
    const auto west = read_at<std::int32_t>(datum, 8, "time zone");
    return std::pair(load<std::int64_t>(datum.data()) + __int128_t{west} * kMicrosPerSecond, west);
  };
  return key(a) <=> key(b);
}

// By family, the network bits that both have, the size of the mask, and then the whole address.
std::weak_ordering compare_networks(Bytes a, Bytes b) {
  if (a.size() != b.size() || a.size() < 2) return a.size() <=> b.size();
  const auto bit = [](Bytes datum, std::size_t i) { return datum[2 + i / 8] >> (7 - i % 8) & 1; };
  for (std::size_t i = 0; i < std::min<std::size_t>({a[1], b[1], 8 * (a.size() - 2)}); ++i) {
    if (bit(a, i) != bit(b, i)) return bit(a, i) <=> bit(b, i);
  }
  return compare_bytes(a, b);
}

std::weak_ordering compare_jsonb(Bytes a, Bytes b) {
  return jsonb_equal(jsonb_root(a), jsonb_root(b)) ? std::weak_ordering::equivalent
                                                   : std::weak_ordering::less;
}

bool is_string(const Type& type) { return type.kind == kText || type.kind == kName; }

int text_rank(Oid type) {
  constexpr Oid kVarchar{1043};
  if (type == kVarchar) return 1;
  return type == kBpcharOid ? 2 : 3;
}

// Among types that can be compared, the one of higher rank takes the other in.
int rank(const Type& type) {
  switch (type.kind) {
    case kInt4:
    case kInet:
    case kTimestamp: return 1;
    case kInt8:
    case kTimestampTz: return 2;
    case kOid:
    case kNumeric: return 3;
    case kFloat4: return 4;
    case kFloat8: return 5;
    case kText: return text_rank(type.base_oid);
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
    case kMoney:
    case kDate:
    case kTime:
    case kTimestamp:
    case kTimestampTz: return {compare_integers};
    case kFloat4:
    case kFloat8: return {compare_floats};
    case kNumeric: return {compare_numerics};
    case kInterval: return {compare_intervals};
    case kTimeTz: return {compare_zoned_times};
    case kLsn: return {compare_positions};
    case kInet:
    case kCidr: return {compare_networks};
    case kChar:
    case kMacAddress:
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
    if (operand.type && is_string(*operand.type) != is_string(*common)) {
      refuse(fmt::format("a comparison of {} with {}", type_name(*operand.type, -1), type_name(*common, -1)),
             "Put the literal in single quotes, or cast the column to text.");
    }
    const bool widens = common->kind == kFloat4 && !is_in_list && operand.type;
    operand = widens ? casts.cast(std::move(operand), "float8") : casts.cast(std::move(operand), common);
  }
  if (common->kind == kText && common_collation(operands, table) != Collation::kBytes) {
    comparison.order_obstacle = "the order of text outside the C collation";
  }
  return comparison;
}

}  // namespace walsift
