#include <algorithm>
#include <charconv>

#include "base/ascii.h"
#include "pg/time.h"
#include "pg/types/array.h"
#include "pg/types/encoding.h"
#include "pg/types/jsonb.h"
#include "pg/types/numeric.h"
#include "pg/types/postgis.h"
#include "pg/types/printers.h"

namespace walsift {
namespace {

using Datum = std::optional<std::string>;

template <class T>
Datum stored(T value) {
  return std::string(reinterpret_cast<const char*>(&value), sizeof(T));
}

template <class T>
Datum parse_number(std::string_view text) {
  text = trim(text);
  if (!text.starts_with("+-")) consume(text, "+");
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? stored(value) : std::nullopt;
}

Datum parse_bool(std::string_view text) {
  const std::string word = to_lower(trim(text));
  const auto abbreviates = [&](std::string_view whole) { return !word.empty() && whole.starts_with(word); };
  if (abbreviates("true") || abbreviates("yes") || word == "on" || word == "1") return stored(true);
  if (abbreviates("false") || abbreviates("no") || word == "off" || word == "0") return stored(false);
  return std::nullopt;
}

Datum parse_bytea(const Type& type, std::string_view text) {
  if (consume(text, "\\x")) return parse_hex(text);
  return text.find('\\') == std::string_view::npos ? to_stored_text(type, text) : std::nullopt;
}

Datum parse_uuid(std::string_view text) {
  std::string digits(text.starts_with('{') && text.ends_with('}') ? text.substr(1, text.size() - 2) : text);
  std::erase(digits, '-');
  return digits.size() == 32 ? parse_hex(digits) : std::nullopt;
}

Datum parse_mac_address(const Type& type, std::string_view text) {
  std::string digits(text);
  std::erase_if(digits, [](char c) { return c == ':' || c == '-' || c == '.'; });
  return std::ssize(digits) == 2 * type.storage.length ? parse_hex(digits) : std::nullopt;
}

Datum parse_char(std::string_view text) {
  return text.size() <= 1 ? Datum(std::string(1, text.empty() ? '\0' : text.front())) : std::nullopt;
}

Datum parse_position(std::string_view text) {
  const std::optional<Lsn> lsn = parse_lsn(text);
  return lsn ? stored(*lsn) : std::nullopt;
}

Datum parse_amount(const Type& type, std::string_view text) {
  const std::optional<std::int64_t> units = parse_money(text, type.money);
  return units ? stored(*units) : std::nullopt;
}

Datum parse_name(const Type& type, std::string_view text) {
  constexpr std::size_t kNameSize = 64;
  Datum name = to_stored_text(type, text);
  if (!name || name->size() >= kNameSize) return std::nullopt;
  name->resize(kNameSize);
  return name;
}

Datum parse_date(std::string_view text) {
  if (text == "infinity") return stored(kDateInfinity);
  if (text == "-infinity") return stored(kDateMinusInfinity);
  const std::optional<WrittenTime> time = parse_written_time(text);
  return time ? stored(static_cast<std::int32_t>(time->days)) : std::nullopt;
}

// A timestamp without time zone ignores the zone that it is given.
Datum parse_moment(std::string_view text, bool zoned) {
  if (text == "infinity") return stored(kTimestampInfinity);
  if (text == "-infinity") return stored(kTimestampMinusInfinity);
  const std::optional<WrittenTime> written = parse_written_time(text);
  const std::optional<Timestamp> time = parse_timestamp(text);
  if (!written || !time) return std::nullopt;
  return stored(zoned ? *time : *time + written->offset.value_or(0) * kMicrosPerSecond);
}

Datum parse_clock(std::string_view text) {
  if (text == "24:00:00" || text == "24:00") return stored(kMicrosPerDay);
  const std::optional<WrittenTime> time = parse_written_time("2000-01-01T" + std::string(text));
  return time ? stored(time->micros) : std::nullopt;
}

// Without a zone it would depend on the session.
Datum parse_zoned_clock(std::string_view text) {
  const std::optional<WrittenTime> time = parse_written_time("2000-01-01T" + std::string(text));
  if (!time || !time->offset) return std::nullopt;
  return stored(time->micros).value_or("") + stored<std::int32_t>(-*time->offset).value_or("");
}

Datum parse_label(const Type& type, std::string_view text) {
  const auto found =
      std::ranges::find_if(type.labels, [text](const auto& label) { return label.second == text; });
  return found == type.labels.end() ? std::nullopt : stored(found->first);
}

}  // namespace

std::optional<std::string> parse_hex(std::string_view digits) {
  std::string bytes;
  for (; digits.size() >= 2; digits.remove_prefix(2)) {
    std::uint8_t byte = 0;
    if (std::from_chars(digits.data(), digits.data() + 2, byte, 16).ptr != digits.data() + 2) break;
    bytes += static_cast<char>(byte);
  }
  return digits.empty() ? Datum(bytes) : std::nullopt;
}

std::optional<std::string> parse_datum(const Type& type, std::string_view text) {
  using enum TypeKind;
  switch (type.kind) {
    case kBool: return parse_bool(text);
    case kInt2: return parse_number<std::int16_t>(text);
    case kInt4: return parse_number<std::int32_t>(text);
    case kInt8: return parse_number<std::int64_t>(text);
    case kReference:
    case kOid: return parse_number<std::uint32_t>(text);
    case kFloat4: return parse_number<float>(text);
    case kFloat8: return parse_number<double>(text);
    case kNumeric: return parse_numeric(text);
    case kMoney: return parse_amount(type, text);
    case kText:
    case kJson: return to_stored_text(type, text);
    case kName: return parse_name(type, text);
    case kBytea: return parse_bytea(type, text);
    case kUuid: return parse_uuid(text);
    case kDate: return parse_date(text);
    case kTime: return parse_clock(text);
    case kTimestamp: return parse_moment(text, false);
    case kTimestampTz: return parse_moment(text, true);
    case kTimeTz: return parse_zoned_clock(text);
    case kInterval: return parse_interval(type, text);
    case kInet:
    case kCidr: return parse_network_address(text);
    case kMacAddress: return parse_mac_address(type, text);
    case kChar: return parse_char(text);
    case kLsn: return parse_position(text);
    case kJsonb: return parse_jsonb(type, text);
    case kEnum: return parse_label(type, text);
    case kGeometry:
    case kGeography: return parse_spatial(text);
    case kArray: return parse_array(type, text);
    default: return std::nullopt;
  }
}

}  // namespace walsift
