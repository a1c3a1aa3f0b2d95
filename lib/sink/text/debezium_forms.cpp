#include "sink/text/debezium_forms.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/ascii.h"
#include "base/cursor.h"
#include "base/digits.h"
#include "pg/time.h"
#include "pg/types/floats.h"

namespace walsift {
namespace {

std::int64_t take_whole_number(std::string_view& text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{}) throw UnprintableValue("Debezium's type has no such value");
  text = {end, text.end()};
  return number;
}

// [+|-]H[:MM[:SS[.fraction]]], in microseconds.
__int128 take_clock(std::string_view& text) {
  const bool is_negative = !consume(text, "+") && consume(text, "-");
  __int128 micros = __int128{take_whole_number(text)} * 3600 * kMicrosPerSecond;
  if (consume(text, ":")) micros += __int128{take_whole_number(text)} * 60 * kMicrosPerSecond;
  if (consume(text, ":")) micros += __int128{take_whole_number(text)} * kMicrosPerSecond;
  if (consume(text, ".")) {
    for (int unit = 100'000; !text.empty() && text.front() >= '0' && text.front() <= '9'; unit /= 10) {
      micros += __int128{text.front() - '0'} * unit;
      text.remove_prefix(1);
    }
  }
  return is_negative ? -micros : micros;
}

void append_in_64_bits(__int128 number, Buffer& out) {
  if (number > INT64_MAX || number < INT64_MIN)
    throw UnprintableValue("Debezium's 64 bits of microseconds cannot hold it");
  append_integer(out, static_cast<std::int64_t>(number));
}

// As Java spells ISO 8601: a year beyond four digits has a sign, and 1 BC is the year 0.
void append_zoned_timestamp(Timestamp time, int precision, Buffer& out) {
  const std::int64_t days = time / kMicrosPerDay - (time % kMicrosPerDay < 0 ? 1 : 0);
  const std::int64_t micros = time - days * kMicrosPerDay, seconds = micros / kMicrosPerSecond;
  const CivilDate date = civil_from_days(days);
  const std::string_view sign = date.year < 0 ? "-" : date.year > 9999 ? "+" : "";
  out.append(fmt::format("\"{}{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}", sign, std::abs(date.year),
                         date.month, date.day, seconds / 3600, seconds / 60 % 60, seconds % 60,
                         micros % kMicrosPerSecond));
  out.truncate(out.size() - static_cast<std::size_t>(precision == 0 ? 7 : 6 - std::min(precision, 6)));
  out.append("Z\"");
}

std::vector<double> coordinates_in(std::string_view text) {
  std::vector<double> numbers;
  for (std::size_t at = 0; (at = text.find_first_not_of("()[]{}<>,", at)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(text.data() + at, text.end(), numbers.emplace_back());
    if (error != std::errc{}) throw UnprintableValue("a coordinate cannot be read");
    at = static_cast<std::size_t>(end - text.data());
  }
  return numbers;
}

void append_coordinate(std::string_view opening, double number, Buffer& out) {
  out.append(opening);
  if (!std::isfinite(number)) out.append('"');
  append_float(out, number);
  if (!std::isfinite(number)) out.append('"');
}

enum class WkbKind : std::uint8_t { kPoint = 1, kLineString = 2, kPolygon = 3 };

// Well-known binary: 1 for little-endian | kind | a polygon's count of rings | count of points | points
void append_wkb_members(WkbKind kind, std::span<const double> coordinates, Buffer& out) {
  Buffer wkb;
  wkb.append('\1');
  wkb.append_raw(static_cast<std::uint32_t>(kind));
  if (kind == WkbKind::kPolygon) wkb.append_raw(std::uint32_t{1});
  if (kind != WkbKind::kPoint) wkb.append_raw(static_cast<std::uint32_t>(coordinates.size() / 2));
  for (const double number : coordinates) wkb.append_raw(number);
  out.append(R"("wkb":)");
  append_base64_string(out, wkb.bytes());
  out.append(R"(,"srid":null)");
}

void append_debezium_point(double x, double y, Buffer& out) {
  append_coordinate(R"({"x":)", x, out);
  append_coordinate(R"(,"y":)", y, out);
  out.append(',');
  append_wkb_members(WkbKind::kPoint, std::array{x, y}, out);
  out.append('}');
}

void append_debezium_figure(TypeKind kind, std::string_view text, Buffer& out) {
  std::vector<double> at = coordinates_in(text);
  std::string_view extensions = R"("lseg")";
  if (kind == TypeKind::kPath) {
    extensions = text.starts_with('(') ? R"("path","closed":"true")" : R"("path","closed":"false")";
  } else if (kind == TypeKind::kBox) {
    extensions = R"("box")";
    at = {at.at(0), at.at(1), at.at(0), at.at(3), at.at(2), at.at(3), at.at(2), at.at(1), at.at(0), at.at(1)};
  } else if (kind == TypeKind::kPolygon) {
    extensions = R"("polygon")";
    if (at.size() >= 4 && (at[0] != at[at.size() - 2] || at[1] != at.back()))
      at.insert(at.end(), {at[0], at[1]});
  }
  const bool is_area = kind == TypeKind::kBox || kind == TypeKind::kPolygon;
  out.append('{');
  append_wkb_members(is_area ? WkbKind::kPolygon : WkbKind::kLineString, at, out);
  out.append(fmt::format(R"(,"extensions":{{"type":{}}}}})", extensions));
}

// PostGIS prints extended WKB in hex: 1 for little-endian | kind, with a bit that announces an SRID | SRID
void append_debezium_geometry(std::string_view hex, Buffer& out) {
  constexpr std::uint32_t kHasSrid = 0x2000'0000;
  std::vector<std::uint8_t> wkb(hex.size() / 2);
  for (std::size_t i = 0; i < wkb.size(); ++i) std::from_chars(&hex[2 * i], &hex[2 * i] + 2, wkb[i], 16);
  out.append(R"({"wkb":)");
  append_base64_string(out, wkb);
  const bool has_srid = (read_at<std::uint32_t>(wkb, 1, "a geometry's kind") & kHasSrid) != 0;
  out.append(fmt::format(R"(,"srid":{},"extensions":null}})",
                         has_srid ? std::to_string(read_at<std::int32_t>(wkb, 5, "an SRID")) : "null"));
}

}  // namespace

void append_debezium_date(std::int32_t days, Buffer& out) {
  // Debezium has these two days for the infinities.
  const bool is_infinite = days == kDateInfinity || days == kDateMinusInfinity;
  const std::int64_t shown = is_infinite ? days_from_civil({-5'877'611, 6, days > 0 ? 21U : 22U}) : days;
  append_integer(out, shown + kUnixDaysAtEpoch);
}

void append_debezium_time(TypeKind kind, std::int64_t micros, int precision, Buffer& out) {
  const bool is_infinite = micros == kTimestampInfinity || micros == kTimestampMinusInfinity;
  if (kind == TypeKind::kTimestampTz) {
    if (!is_infinite) return append_zoned_timestamp(micros, precision, out);
    return out.append(micros > 0 ? R"("infinity")" : R"("-infinity")");
  }
  __int128 shown = __int128{micros} + (kind == TypeKind::kTimestamp ? kUnixMicrosAtEpoch : 0);
  if (is_infinite) shown = micros > 0 ? 9'223'372'036'825'200'000 : -9'223'372'036'832'400'000;
  append_in_64_bits(precision <= 3 ? shown / 1000 : shown, out);
}

// 1 year 2 mons -3 days +04:05:06.7. A month counts as a twelfth of 365.25 days.
void append_debezium_interval(std::string_view text, Buffer& out) {
  constexpr std::int64_t kMicrosPerYear = kMicrosPerDay * 1461 / 4;
  __int128 micros = 0;
  while (text.find(' ') != std::string_view::npos) {
    consume(text, "+");
    const __int128 count = take_whole_number(text);
    const bool is_years = consume(text, " year"), is_months = consume(text, " mon");
    if (!is_years && !is_months && !consume(text, " day")) throw UnprintableValue("its text cannot be read");
    micros += count * (is_years ? kMicrosPerYear : is_months ? kMicrosPerYear / 12 : kMicrosPerDay);
    consume(text, "s");
    consume(text, " ");
  }
  append_in_64_bits(text.empty() ? micros : micros + take_clock(text), out);
}

void append_debezium_zoned_time(std::string_view text, Buffer& out) {
  const auto local = static_cast<std::int64_t>(take_clock(text));
  const auto offset = static_cast<std::int64_t>(take_clock(text));
  const std::int64_t in_utc = offset == 0 ? local : (local - offset + kMicrosPerDay) % kMicrosPerDay;
  out.append('"');
  out.advance_to(write_clock(out.prepare_text(kMaxTimeSize), static_cast<std::uint64_t>(in_utc)));
  out.append("Z\"");
}

bool append_debezium_shape(TypeKind kind, std::string_view text, Buffer& out) {
  using enum TypeKind;
  if (kind == kGeometry || kind == kGeography) {
    append_debezium_geometry(text, out);
    return true;
  }
  if (kind == kSegment || kind == kPath || kind == kBox || kind == kPolygon) {
    append_debezium_figure(kind, text, out);
    return true;
  }
  if (kind != kPoint && kind != kCircle && kind != kLine) return false;
  const std::vector<double> at = coordinates_in(text);
  if (kind == kLine) {
    append_coordinate(R"({"a":)", at.at(0), out);
    append_coordinate(R"(,"b":)", at.at(1), out);
    append_coordinate(R"(,"c":)", at.at(2), out);
  } else {
    if (kind == kCircle) out.append(R"({"center":)");
    append_debezium_point(at.at(0), at.at(1), out);
    if (kind == kCircle) append_coordinate(R"(,"radius":)", at.at(2), out);
  }
  if (kind != kPoint) out.append('}');
  return true;
}

}  // namespace walsift
