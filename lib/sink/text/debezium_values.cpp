#include "sink/text/debezium_values.h"

#include <fmt/core.h>
#include <sodium/utils.h>

#include <algorithm>
#include <cmath>

#include "base/ascii.h"
#include "base/cursor.h"
#include "base/json_text.h"
#include "pg/types/numeric.h"
#include "sink/text/debezium_forms.h"

namespace walsift {
namespace {

constexpr std::string_view kUnavailable = "__debezium_unavailable_value";

// The fewest bytes that hold it in two's complement, highest first: Java's BigInteger.toByteArray.
void append_big_integer(std::string_view digits, bool is_negative, Buffer& out) {
  std::vector<std::uint32_t> words;  // lowest first
  for (std::size_t at = 0; at < digits.size(); at += 9) {
    std::uint64_t carry = 0, factor = 1;
    for (const char digit : digits.substr(at, 9)) {
      carry = carry * 10 + static_cast<std::uint64_t>(digit - '0');
      factor *= 10;
    }
    for (std::uint32_t& word : words) {
      carry += word * factor;
      word = static_cast<std::uint32_t>(carry);
      carry >>= 32;
    }
    if (carry != 0) words.push_back(static_cast<std::uint32_t>(carry));
  }
  words.push_back(0);
  bool carries = true;
  for (std::uint32_t& word : words) {
    if (is_negative) word = ~word + (carries ? 1 : 0);
    carries = carries && word == 0;
  }
  std::vector<std::uint8_t> bytes(words.size() * 4);
  std::memcpy(bytes.data(), words.data(), bytes.size());
  while (bytes.size() > 1 && bytes.back() == (bytes[bytes.size() - 2] >= 0x80 ? 0xFF : 0)) bytes.pop_back();
  std::ranges::reverse(bytes);
  append_base64_string(out, bytes);
}

// With a scale, the unscaled number alone. Without, the least scale that holds it goes along.
void append_debezium_decimal(std::string_view text, std::optional<int> scale, Buffer& out) {
  if (text.back() > '9') throw UnprintableValue("Debezium's decimals have no NaN or Infinity");
  const bool is_negative = consume(text, "-");
  const std::size_t point = std::min(text.find('.'), text.size());
  std::string digits(text.substr(0, point));
  digits += text.substr(std::min(point + 1, text.size()));
  int own = static_cast<int>(digits.size() - point);
  for (; own > scale.value_or(0) && (digits.empty() || digits.back() == '0'); --own) {
    if (!digits.empty()) digits.pop_back();
  }
  if (!scale) {
    out.append(fmt::format(R"({{"scale":{},"value":)", own));
    append_big_integer(digits, is_negative, out);
    return out.append('}');
  }
  if (own > *scale) throw UnprintableValue(fmt::format("Debezium gives it only {} decimals", *scale));
  digits.append(static_cast<std::size_t>(*scale - own), '0');
  append_big_integer(digits, is_negative, out);
}

// The last digit is the lowest bit of the first byte, and zero bytes at the end are left out.
void append_debezium_bits(std::string_view text, Buffer& out) {
  text.remove_prefix(std::min(text.find('1'), text.size()));
  std::vector<std::uint8_t> bytes((text.size() + 7) / 8);
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[text.size() - 1 - i] == '1') bytes[i / 8] |= static_cast<std::uint8_t>(1 << (i % 8));
  }
  append_base64_string(out, bytes);
}

// "a"=>"1", "b"=>NULL  becomes  {"a":"1","b":null}
void append_hstore_object(std::string_view text, Buffer& out) {
  out.append('{');
  while (!text.empty()) {
    if (consume(text, "\"")) {
      std::string word;
      for (; !text.empty() && !consume(text, "\""); text.remove_prefix(1)) {
        if (text.size() > 1) consume(text, "\\");
        word += text.front();
      }
      append_json_string(out, word);
    } else if (consume(text, "NULL")) {
      out.append("null");
    } else {
      out.append(text.front() == '=' ? ':' : ',');
      text.remove_prefix(std::min<std::size_t>(2, text.size()));
    }
  }
  out.append('}');
}

// {1:1.5,3:2}/5. JSON has a map whose keys are no strings as a list of pairs.
void append_sparse_vector(std::string_view text, Buffer& out) {
  const std::size_t end = text.find("}/");
  out.append(fmt::format(R"({{"dimensions":{},"vector":[)", text.substr(end + 2)));
  if (end > 1) out.append('[');
  for (const char c : text.substr(1, end - 1)) {
    if (c == ',') {
      out.append("],[");
    } else {
      out.append(c == ':' ? ',' : c);
    }
  }
  out.append(end > 1 ? "]]}" : "]}");
}

void append_nested(std::span<const ArrayReader::Dimension> dimensions, Buffer& out, const auto& append_next) {
  out.append('[');
  for (std::int32_t i = 0; !dimensions.empty() && i < dimensions.front().length; ++i) {
    if (i > 0) out.append(',');
    if (dimensions.size() > 1) {
      append_nested(dimensions.subspan(1), out, append_next);
    } else {
      append_next();
    }
  }
  out.append(']');
}

bool is_converted_as_stored(TypeKind kind) {
  using enum TypeKind;
  return kind == kDate || kind == kTime || kind == kTimestamp || kind == kTimestampTz || kind == kBytea;
}

void append_stored_form(const Type& type, std::int32_t typmod, Bytes datum, Buffer& out) {
  if (type.kind == TypeKind::kBytea) return append_base64_string(out, datum);
  if (type.kind == TypeKind::kDate) return append_debezium_date(read_at<std::int32_t>(datum, 0, "date"), out);
  append_debezium_time(type.kind, read_at<std::int64_t>(datum, 0, "time"), typmod < 0 ? 6 : typmod, out);
}

}  // namespace

void append_base64_string(Buffer& out, Bytes bytes) {
  const std::size_t size = sodium_base64_encoded_len(bytes.size(), sodium_base64_VARIANT_ORIGINAL);
  out.append('"');
  sodium_bin2base64(out.prepare_text(size), size, bytes.data(), bytes.size(), sodium_base64_VARIANT_ORIGINAL);
  out.advance(size - 1);
  out.append('"');
}

void DebeziumValues::append(const Type& type, std::int32_t typmod, const Value& value, Buffer& out) {
  if (value.state == Value::State::kNull) return out.append("null");
  if (type.kind == TypeKind::kArray) return append_array(type, typmod, value, out);
  if (is_converted_as_stored(type.kind)) {
    if (value.state == Value::State::kStored) return append_stored_form(type, typmod, value.bytes, out);
    const std::optional<std::string> stored = parse_datum(type, as_text(value.bytes));
    if (!stored) throw UnprintableValue("its default in the snapshot cannot be read");
    return append_stored_form(type, typmod, to_bytes(*stored), out);
  }
  text_.clear();
  append_value_text(type, value, text_);
  append_from_text(type, typmod, text_.text(), out);
}

void DebeziumValues::append_array(const Type& type, std::int32_t typmod, const Value& value, Buffer& out) {
  const Type& element = *type.element;
  if (typmod < 0) typmod = element.typmod;
  if (value.state == Value::State::kStored) {
    ArrayReader array(type, value.bytes);
    return append_nested(array.dimensions(), out, [&] { append(element, typmod, array.next(), out); });
  }
  const std::optional<WrittenArray> array = split_array(as_text(value.bytes), element.delimiter);
  if (!array) throw UnprintableValue("its default in the snapshot cannot be read");
  auto next = array->elements.begin();
  append_nested(array->dimensions, out, [&] {
    const std::optional<std::string>& text = *next++;
    append(element, typmod, text ? Value{Value::State::kPrinted, to_bytes(*text)} : Value{}, out);
  });
}

void DebeziumValues::append_from_text(const Type& type, std::int32_t typmod, std::string_view text,
                                      Buffer& out) {
  using enum TypeKind;
  switch (type.kind) {
    case kBool: return out.append(text == "t" ? "true" : "false");
    case kInt2:
    case kInt4:
    case kInt8:
    case kOid:
    case kVector: return out.append(text);
    case kFloat4:
    case kFloat8: return text.back() <= '9' ? out.append(text) : append_json_string(out, text);
    case kNumeric: {
      const std::optional<NumericLimits> limits = numeric_limits(typmod);
      return append_debezium_decimal(text, limits ? std::optional(limits->scale) : std::nullopt, out);
    }
    case kMoney: {
      std::string amount(text);
      std::erase_if(amount, [](char c) { return c == '$' || c == ','; });
      return append_debezium_decimal(amount, 2, out);
    }
    case kBit:
      return typmod == 1 ? out.append(text == "1" ? "true" : "false") : append_debezium_bits(text, out);
    case kInterval: return append_debezium_interval(text, out);
    case kTimeTz: return append_debezium_zoned_time(text, out);
    case kSparseVector: return append_sparse_vector(text, out);
    case kHstore:
      bytes_.clear();
      append_hstore_object(text, bytes_);
      return append_json_string(out, bytes_.text());
    default:
      if (!append_debezium_shape(type.kind, text, out)) append_json_string(out, text);
  }
}

bool append_debezium_placeholder(const Type& type, Buffer& out) {
  using enum TypeKind;
  switch (type.kind) {
    case kBytea: append_base64_string(out, to_bytes(kUnavailable)); return true;
    case kText:
    case kJson:
    case kJsonb:
    case kXml: append_json_string(out, kUnavailable); return true;
    default: return false;
  }
}

}  // namespace walsift
