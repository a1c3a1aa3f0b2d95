#include "sink/columnar/chosen_type.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/ascii.h"
#include "base/error.h"
#include "base/human.h"
#include "pg/time.h"
#include "sink/columnar/native.h"

namespace walsift {
namespace {

using Limit = ChosenType::Limit;

struct PlainType {
  std::string_view name;
  Scalar carrier;
  Limit limit = Limit::kNone;
  std::int64_t least = 0, most = 0;
};

constexpr auto kPlainTypes = std::to_array<PlainType>({
    {"Bool", Scalar::kBool},
    {"Int8", Scalar::kInt16, Limit::kRange, INT8_MIN, INT8_MAX},
    {"Int16", Scalar::kInt16},
    {"Int32", Scalar::kInt32},
    {"Int64", Scalar::kInt64},
    {"UInt8", Scalar::kInt16, Limit::kRange, 0, UINT8_MAX},
    {"UInt16", Scalar::kInt32, Limit::kRange, 0, UINT16_MAX},
    {"UInt32", Scalar::kUInt32},
    {"UInt64", Scalar::kUInt64},
    {"Float32", Scalar::kFloat32},
    {"Float64", Scalar::kFloat64},
    {"Date", Scalar::kDate, Limit::kRange, 0, UINT16_MAX},
    {"Date32", Scalar::kDate},
    {"UUID", Scalar::kUuid},
    {"String", Scalar::kText},
    {"IPv4", Scalar::kText, Limit::kIPv4},
    {"IPv6", Scalar::kText, Limit::kIPv6},
});

// Of the years 1900 to 2299, which every release of ClickHouse shows.
constexpr std::int64_t kFirstMicro = -25'567 * kMicrosPerDay, kLastMicro = 120'530 * kMicrosPerDay - 1;

// Reads a type, and spells it as ClickHouse does.
class TypeReader {
 public:
  explicit TypeReader(std::string_view text) : whole_(text), rest_(trim(text)) {}

  ChosenType read() {
    const bool is_array = opens("Array");
    type_.low_cardinality = opens("LowCardinality");
    const bool nullable = opens("Nullable");
    std::string spelt = read_scalar();
    for (const bool was_opened : {nullable, type_.low_cardinality, is_array}) {
      if (was_opened) expect(')');
    }
    if (!rest_.empty()) refuse(fmt::format("it goes on with \"{}\"", rest_));
    if (type_.limit == Limit::kJson && (is_array || type_.low_cardinality)) refuse("JSON must stand alone");
    const bool is_string = type_.carrier.scalar == Scalar::kText &&
                           (type_.limit == Limit::kNone || type_.limit == Limit::kLength);
    if (type_.low_cardinality && !is_string) refuse("LowCardinality is for String and FixedString");
    type_.carrier.nullable = nullable;
    type_.carrier.shape = is_array ? Shape::kArray : Shape::kSingle;
    if (nullable) spelt = "Nullable(" + spelt + ")";
    if (is_array) spelt = "Array(" + spelt + ")";
    if (spelt != clickhouse_type(type_.carrier)) type_.stored_as = spelt;
    return std::move(type_);
  }

 private:
  [[noreturn]] void refuse(std::string_view why, std::string remedy = {}) const {
    throw UsageError(fmt::format("the type \"{}\" cannot be used: {}", whole_, why), std::move(remedy));
  }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_ = trim(rest_.substr(taken.size()));
    return taken;
  }

  bool takes(char c) { return rest_.starts_with(c) && !take(1).empty(); }

  void expect(char c) {
    if (!takes(c)) refuse(fmt::format("it lacks a \"{}\"", c));
  }

  bool opens(std::string_view wrapper) {
    if (!rest_.starts_with(wrapper)) return false;
    take(wrapper.size());
    expect('(');
    return true;
  }

  int number(int least, int most) {
    int value = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error != std::errc{} || value < least || value > most)
      refuse(fmt::format("it needs a number from {} to {} at \"{}\"", least, most, rest_));
    take(static_cast<std::size_t>(end - rest_.begin()));
    return value;
  }

  std::string string() {
    const std::size_t end = rest_.find_first_of("'\\", 1);
    if (!rest_.starts_with('\'') || end == std::string_view::npos || rest_[end] != '\'')
      refuse(fmt::format("it needs a text in single quotes, with no escapes, at \"{}\"", rest_));
    return std::string(take(end + 1).substr(1, end - 1));
  }

  std::string read_scalar() {
    const std::string_view name = take(rest_.find_first_of("() ,"));
    if (const auto* const plain = std::ranges::find(kPlainTypes, name, &PlainType::name);
        plain != kPlainTypes.end()) {
      type_.carrier.scalar = plain->carrier;
      type_.limit = plain->limit;
      type_.least = plain->least;
      type_.most = plain->most;
      return std::string(name);
    }
    if (name == "Decimal") return read_decimal(0);
    for (const auto& [bits, precision] : {std::pair{32, 9}, {64, 18}, {128, 38}, {256, 76}}) {
      if (name == fmt::format("Decimal{}", bits)) return read_decimal(precision);
    }
    if (name == "DateTime" || name == "DateTime64") return read_time(name == "DateTime64");
    if (name == "Enum8" || name == "Enum16" || name == "Enum") return read_enum(name);
    if (name == "FixedString") return read_fixed_string();
    if (name == "JSON") return read_json();
    refuse_name(name);
  }

  [[noreturn]] void refuse_name(std::string_view name) const {
    std::vector<std::string> known = {"Decimal", "DateTime", "DateTime64", "Enum8",
                                      "Enum16",  "JSON",     "FixedString"};
    for (const PlainType& plain : kPlainTypes) known.emplace_back(plain.name);
    const std::optional<std::string> nearest = nearest_name(name, known);
    refuse(fmt::format("walsift cannot fill \"{}\" there", name),
           nearest
               ? fmt::format("Did you mean {}?", *nearest)
               : fmt::format("Choose one of {}, within Array(LowCardinality(Nullable())) or a part of that.",
                             fmt::join(known, ", ")));
  }

  std::string read_decimal(int precision) {
    expect('(');
    const bool is_sized = precision != 0;
    if (!is_sized) precision = number(1, ColumnType::kMaxPrecision);
    const int scale = is_sized || takes(',') ? number(0, precision) : 0;
    expect(')');
    type_.carrier = {.scalar = Scalar::kDecimal,
                     .precision = static_cast<std::uint8_t>(precision),
                     .scale = static_cast<std::uint8_t>(scale)};
    return clickhouse_type(type_.carrier);
  }

  // With no zone, what it shows would depend on the server.
  std::string read_time(bool has_fraction) {
    int digits = has_fraction ? 3 : 0;
    std::string zone = "UTC";
    if (takes('(')) {
      if (has_fraction) digits = number(0, 6);
      if (!has_fraction || takes(',')) zone = string();
      expect(')');
    }
    type_.carrier.scalar = Scalar::kTimestampTz;
    type_.limit = Limit::kRange;
    type_.least = has_fraction ? kFirstMicro : 0;
    type_.most = has_fraction ? kLastMicro : std::int64_t{UINT32_MAX} * kMicrosPerSecond;
    for (int digit = digits; digit < 6; ++digit) type_.step *= 10;
    return has_fraction ? fmt::format("DateTime64({}, '{}')", digits, zone)
                        : fmt::format("DateTime('{}')", zone);
  }

  std::string read_enum(std::string_view name) {
    std::vector<std::pair<int, std::string>> codes;
    const int most = name == "Enum8" ? INT8_MAX : INT16_MAX;
    expect('(');
    do {
      std::string label = string();
      const int next = codes.empty() ? 1 : codes.back().first + 1;
      codes.emplace_back(takes('=') ? number(-most - 1, most) : next, std::move(label));
    } while (takes(','));
    expect(')');
    std::ranges::sort(codes);
    std::vector<std::string> items;
    for (const auto& [code, label] : codes) {
      type_.labels.push_back(label);
      items.push_back(fmt::format("'{}' = {}", label, code));
    }
    type_.limit = Limit::kLabels;
    const bool is_wide = name == "Enum16" || codes.front().first < INT8_MIN || codes.back().first > INT8_MAX;
    return fmt::format("Enum{}({})", is_wide ? 16 : 8, fmt::join(items, ", "));
  }

  std::string read_fixed_string() {
    expect('(');
    type_.limit = Limit::kLength;
    type_.most = number(1, 256);
    expect(')');
    return fmt::format("FixedString({})", type_.most);
  }

  std::string read_json() {
    if (rest_.starts_with('('))
      refuse("with typed or skipped paths, walsift cannot tell which values JSON holds");
    type_.limit = Limit::kJson;
    return "JSON";
  }

  std::string_view whole_, rest_;
  ChosenType type_;
};

}  // namespace

std::string ChosenType::blank() const {
  switch (limit) {
    case Limit::kLabels: return labels.front();
    case Limit::kIPv4: return "0.0.0.0";
    case Limit::kIPv6: return "::";
    case Limit::kJson: return "{}";
    case Limit::kLength: return std::string(static_cast<std::size_t>(most), '\0');  // NOLINT(modernize-*)
    default: return {};
  }
}

ChosenType parse_chosen_type(std::string_view text) { return TypeReader(text).read(); }

}  // namespace walsift
