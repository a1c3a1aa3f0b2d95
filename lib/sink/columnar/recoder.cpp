#include "sink/columnar/recoder.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cfloat>
#include <charconv>
#include <cmath>
#include <ranges>

#include "base/cursor.h"
#include "pg/time.h"
#include "sink/columnar/hash_key.h"
#include "sink/columnar/json_fit.h"

namespace walsift {
namespace {

using TypeLimit = ChosenType::Limit;

bool is_float(Scalar scalar) { return scalar == Scalar::kFloat32 || scalar == Scalar::kFloat64; }
bool is_time(Scalar scalar) { return scalar == Scalar::kDate || is_timestamp(scalar); }
bool is_string(Scalar scalar) { return scalar == Scalar::kText || scalar == Scalar::kBinary; }
bool is_number(Scalar scalar) { return !is_time(scalar) && !is_string(scalar) && scalar != Scalar::kUuid; }
bool is_whole_number(Scalar scalar) {
  return is_number(scalar) && !is_float(scalar) && scalar != Scalar::kDecimal;
}

bool is_time(TypeKind kind) {
  return kind == TypeKind::kDate || kind == TypeKind::kTimestamp || kind == TypeKind::kTimestampTz;
}

std::pair<std::int64_t, std::int64_t> range_of(Scalar scalar) {
  constexpr std::int64_t kFirstDay = -25'567, kLastDay = 120'529;  // the years 1900 to 2299
  switch (scalar) {
    case Scalar::kBool: return {0, 1};
    case Scalar::kInt16: return {INT16_MIN, INT16_MAX};
    case Scalar::kInt32: return {INT32_MIN, INT32_MAX};
    case Scalar::kUInt32: return {0, UINT32_MAX};
    case Scalar::kUInt64: return {0, INT64_MAX};
    case Scalar::kDate: return {kFirstDay, kLastDay};
    case Scalar::kTimestamp:
    case Scalar::kTimestampTz: return {kFirstDay * kMicrosPerDay, (kLastDay + 1) * kMicrosPerDay - 1};
    default: return {INT64_MIN, INT64_MAX};
  }
}

std::optional<std::int64_t> integer_in(TypeKind kind, Bytes datum) {
  switch (kind) {
    case TypeKind::kBool: return read_at<std::uint8_t>(datum, 0, "a bool") != 0 ? 1 : 0;
    case TypeKind::kInt2: return read_at<std::int16_t>(datum, 0, "a number");
    case TypeKind::kInt4: return read_at<std::int32_t>(datum, 0, "a number");
    case TypeKind::kInt8: return read_at<std::int64_t>(datum, 0, "a number");
    default: return std::nullopt;
  }
}

std::int64_t rounded_down(std::int64_t value, std::int64_t step) {
  return value - (value % step + step) % step;
}

// It holds until the thread's next call. A large value's room is not kept.
std::string_view printed(const Type& type, Bytes datum) {
  thread_local Buffer text;
  if (text.capacity() > 1 << 20) text = Buffer();
  text.clear();
  append_datum_text(type, datum, text, DatumStyle::kLasting);
  return text.text();
}

// Whether the shortest text that gives `value` is the same number as `exact`.
template <class Float>
bool reads_back(Float value, const Numeric& exact) {
  std::array<char, 32> text{};
  const auto stored = parse_numeric({text.data(), std::to_chars(text.begin(), text.end(), value).ptr});
  return stored && Numeric(to_bytes(*stored)).compare(exact) == 0;
}

}  // namespace

bool suits(const Type& source, const ChosenType& chosen) {
  using enum TypeKind;
  const Scalar scalar = chosen.carrier.scalar;
  const bool is_array = chosen.carrier.shape == Shape::kArray;
  if (is_array && source.kind != kArray) return source.kind == kVector && is_number(scalar);
  const TypeKind kind = is_array ? source.element->kind : source.kind;
  if (kind == kText) return true;
  if (chosen.limit == TypeLimit::kJson) return kind == kJson || kind == kJsonb;
  if (chosen.limit == TypeLimit::kIPv4 || chosen.limit == TypeLimit::kIPv6)
    return kind == kInet || kind == kCidr;
  if (is_time(scalar)) return is_time(kind);
  if (scalar == Scalar::kUuid) return kind == kUuid;
  constexpr std::array kNumbers = {kBool, kInt2, kInt4, kInt8, kOid, kFloat4, kFloat8, kNumeric, kCounter};
  return is_string(scalar) || std::ranges::count(kNumbers, kind) > 0;
}

Recoder::Recoder(const Type& source, const Field& field) : source_(&source), type_(field.type) {
  if (!field.stored_as.empty()) chosen_ = parse_chosen_type(field.stored_as);
  std::tie(least_, most_) =
      chosen_.limit == TypeLimit::kRange ? std::pair(chosen_.least, chosen_.most) : range_of(type_.scalar);
  if (field.hash.empty()) return;
  key_ = &HashKey::of_process();
  if (key_->id() != field.hash) {
    throw Error("WALSIFT_HASH_KEY is not the key that the column " + field.name + " was hashed with",
                "Set it to that key.");
  }
}

bool Recoder::append(Bytes datum, ColumnData& to) const {
  const TypeKind kind = source_->kind;
  const Scalar scalar = type_.scalar;
  if (scalar == Scalar::kBinary) return put_text(as_text(datum), to);
  if (is_time(scalar) && is_time(kind)) return put_time(kind, datum, to);
  if (is_float(scalar) && kind == TypeKind::kFloat4)
    return put_float(read_at<float>(datum, 0, "a number"), to);
  if (is_float(scalar) && kind == TypeKind::kFloat8)
    return put_float(read_at<double>(datum, 0, "a number"), to);
  if (is_number(scalar) && !is_float(scalar) && kind == TypeKind::kNumeric)
    return put_numeric(Numeric(datum), to);
  if (const std::optional<std::int64_t> value = is_number(scalar) ? integer_in(kind, datum) : std::nullopt)
    return is_whole_number(scalar) ? put_integer(*value, to) : put_number(std::to_string(*value), to);
  return append_text(printed(*source_, datum), to);
}

bool Recoder::append_text(std::string_view text, ColumnData& to) const {
  if (key_ != nullptr) {
    const HashKey::Digest digest = key_->hash(text);
    return put_string({digest.data(), digest.size()}, to);
  }
  if (is_string(type_.scalar)) return put_text(text, to);
  return is_number(type_.scalar) ? put_number(text, to) : put_parsed(text, to);
}

// The text of a vector has the shortest digits that give each of its floats.
bool Recoder::append_vector(Bytes datum, ColumnData& to) const {
  const std::string_view text = printed(*source_, datum);
  bool exact = true;
  for (const auto part : std::views::split(text.substr(1, text.size() - 2), ',')) {
    const std::string_view element(part.begin(), part.end());
    float value = 0;
    const bool is_read = std::from_chars(element.begin(), element.end(), value).ec == std::errc{};
    exact &= is_read && is_float(type_.scalar) ? put_float(value, to) : put_number(element, to);
    ++to.elements;
  }
  to.end_row();
  return exact;
}

bool Recoder::append_blank(ColumnData& to) const {
  if (type_.nullable) to.nulls.append('\1');
  if (is_string(type_.scalar)) {
    append_string(to.values, type_.nullable ? "" : chosen_.blank());
  } else {
    std::memset(to.values.extend(type_.width()), 0, type_.width());
  }
  return false;
}

// Of a number that is wider than the cell, the low bytes come first.
template <class T>
bool Recoder::put(const T& cell, ColumnData& to) const {
  if (type_.nullable) to.nulls.append('\0');
  std::memcpy(to.values.extend(type_.width()), &cell, std::min(type_.width(), sizeof(T)));
  return true;
}

bool Recoder::put_string(std::string_view text, ColumnData& to) const {
  if (type_.nullable) to.nulls.append('\0');
  append_string(to.values, text);
  return true;
}

bool Recoder::put_text(std::string_view text, ColumnData& to) const {
  switch (chosen_.limit) {
    case TypeLimit::kLength:
      return std::cmp_equal(text.size(), chosen_.most) ? put_string(text, to) : append_blank(to);
    case TypeLimit::kLabels:
      return std::ranges::count(chosen_.labels, text) > 0 ? put_string(text, to) : append_blank(to);
    case TypeLimit::kIPv4:
    case TypeLimit::kIPv6: return put_address(std::string(text), to);
    case TypeLimit::kJson: {
      const JsonFit fit = json_fit(text);
      return fit == JsonFit::kRefused ? append_blank(to) : put_string(text, to) && fit == JsonFit::kExact;
    }
    default: return put_string(text, to);
  }
}

// In IPv6, ::ffff:a.b.c.d stands for the address a.b.c.d, so it cannot stand for itself.
bool Recoder::put_address(const std::string& text, ColumnData& to) const {
  const bool is_wide = chosen_.limit == TypeLimit::kIPv6;
  in6_addr address{};
  if (inet_pton(AF_INET, text.c_str(), &address) == 1)
    return put_string(is_wide ? "::ffff:" + text : text, to);
  if (!is_wide || inet_pton(AF_INET6, text.c_str(), &address) != 1) return append_blank(to);
  std::array<char, INET6_ADDRSTRLEN> spelt{};
  inet_ntop(AF_INET6, &address, spelt.data(), spelt.size());
  return put_string(spelt.data(), to) && text == spelt.data() && !IN6_IS_ADDR_V4MAPPED(&address);
}

bool Recoder::put_integer(std::int64_t value, ColumnData& to) const {
  return value >= least_ && value <= most_ ? put(value, to) : append_blank(to);
}

bool Recoder::put_numeric(const Numeric& value, ColumnData& to) const {
  const bool is_decimal = type_.scalar == Scalar::kDecimal;
  const ScaledNumeric number = is_decimal ? value.scaled(type_.precision, type_.scale) : value.scaled(20, 0);
  if (number.fit != ScaledNumeric::Fit::kExact) return append_blank(to);
  if (is_decimal || (type_.scalar == Scalar::kUInt64 && number.value[1] == 0)) return put(number.value, to);
  const auto low = static_cast<std::int64_t>(number.value[0]);
  return number.value[1] == (low < 0 ? UINT64_MAX : 0) ? put_integer(low, to) : append_blank(to);
}

bool Recoder::put_float(double value, ColumnData& to) const {
  if (type_.scalar == Scalar::kFloat64) return put(value, to);
  if (std::isfinite(value) && std::abs(value) > FLT_MAX) return append_blank(to);
  const auto nearest = static_cast<float>(value);
  return put(nearest, to) && (nearest == value || std::isnan(value));
}

// A text such as "007" says more than its number does.
bool Recoder::put_number(std::string_view text, ColumnData& to) const {
  const std::optional<std::string> stored = parse_numeric(text);
  if (!stored) return append_blank(to);
  const Numeric number(to_bytes(*stored));
  Buffer usual;
  if (source_->kind == TypeKind::kText) number.append_text(usual);
  const bool is_usual = source_->kind != TypeKind::kText || usual.text() == text;
  if (!is_float(type_.scalar)) return put_numeric(number, to) && is_usual;
  const auto put_as = [&](auto value) {
    if (std::from_chars(text.begin(), text.end(), value).ec != std::errc{}) return append_blank(to);
    return put(value, to) && is_usual && (!std::isfinite(value) || reads_back(value, number));
  };
  return type_.scalar == Scalar::kFloat32 ? put_as(float{}) : put_as(double{});
}

// It becomes the nearest that the type holds. Infinity would overflow if it were not brought nearer first.
bool Recoder::put_time(TypeKind kind, Bytes datum, ColumnData& to) const {
  constexpr std::int64_t kFarDays = 1'000'000, kFar = kFarDays * kMicrosPerDay;
  const std::int64_t stored =
      kind == TypeKind::kDate
          ? std::clamp<std::int64_t>(read_at<std::int32_t>(datum, 0, "a date"), -kFarDays, kFarDays) *
                kMicrosPerDay
          : std::clamp(read_at<std::int64_t>(datum, 0, "a time"), -kFar, kFar);
  const std::int64_t micros = stored + kUnixMicrosAtEpoch;
  const std::int64_t unit = type_.scalar == Scalar::kDate ? kMicrosPerDay : 1;
  const std::int64_t cell =
      rounded_down(std::clamp(rounded_down(micros, unit) / unit, least_, most_), chosen_.step);
  return put(cell, to) && cell * unit == micros;
}

// A date, a time or a UUID, in a text that is just what PostgreSQL would print for one.
bool Recoder::put_parsed(std::string_view text, ColumnData& to) const {
  const std::string given(text);
  for (const TypeKind kind :
       {TypeKind::kUuid, TypeKind::kDate, TypeKind::kTimestamp, TypeKind::kTimestampTz}) {
    if (is_time(kind) != is_time(type_.scalar)) continue;
    const Type type{.kind = kind, .major = source_->major};
    const std::optional<std::string> stored = parse_datum(type, given);
    if (!stored || printed(type, to_bytes(*stored)) != given) continue;
    if (is_time(kind)) return put_time(kind, to_bytes(*stored), to);
    std::array<char, 16> cell{};
    std::reverse_copy(stored->begin(), stored->begin() + 8, cell.begin());
    std::reverse_copy(stored->begin() + 8, stored->end(), cell.begin() + 8);
    return put(cell, to);
  }
  return append_blank(to);
}

}  // namespace walsift
