// The text of values that hold other values: arrays, composites, ranges and multiranges.

#include <algorithm>

#include "base/ascii.h"
#include "base/digits.h"
#include "pg/types/array.h"
#include "pg/types/printers.h"

namespace walsift {
namespace {

constexpr std::uint8_t kEmptyRange = 0x01;
constexpr std::uint8_t kLowerIncluded = 0x02;
constexpr std::uint8_t kUpperIncluded = 0x04;
constexpr std::uint8_t kNoLowerBound = 0x08;
constexpr std::uint8_t kNoUpperBound = 0x10;

constexpr bool is_array_syntax(char c) { return c == '{' || c == '}'; }
constexpr bool is_row_syntax(char c) { return c == '(' || c == ')' || c == ','; }
constexpr bool is_range_syntax(char c) { return is_row_syntax(c) || c == '[' || c == ']'; }

template <class IsSyntax>
bool needs_quotes(std::string_view text, IsSyntax is_syntax) {
  return text.empty() || std::ranges::any_of(text, [&](char c) {
           return c == '"' || c == '\\' || is_space(c) || is_syntax(c);
         });
}

// Puts quotes around what `out` holds from `start` on.
void quote_tail(Buffer& out, std::size_t start, Escape escape, Buffer& scratch) {
  scratch.clear();
  scratch.append(out.text().substr(start));
  out.truncate(start);
  append_quoted(out, scratch.text(), '"', escape);
}

void append_element(const Type& type, const Value& value, const DatumStyle& style, Buffer& out,
                    Buffer& scratch) {
  if (value.state == Value::State::kNull) {
    out.append("NULL");
    return;
  }
  const std::size_t start = out.size();
  append_datum_text(type, value.bytes, out, style);
  const std::string_view text = out.text().substr(start);
  if (needs_quotes(text, [&](char c) { return is_array_syntax(c) || c == type.delimiter; }) ||
      (text.size() == 4 && to_lower(text) == "null")) {
    quote_tail(out, start, Escape::kByBackslash, scratch);
  }
}

void append_member(const Type& type, Bytes datum, bool (*is_syntax)(char), const DatumStyle& style,
                   Buffer& out, Buffer& scratch) {
  const std::size_t start = out.size();
  append_datum_text(type, datum, out, style);
  if (needs_quotes(out.text().substr(start), is_syntax)) quote_tail(out, start, Escape::kByDoubling, scratch);
}

void append_bounds(std::span<const ArrayReader::Dimension> dimensions, Buffer& out) {
  if (std::ranges::all_of(dimensions, [](const auto& dimension) { return dimension.lower_bound == 1; }))
    return;
  for (const auto& [length, lower_bound] : dimensions) {
    out.append('[');
    append_integer(out, lower_bound);
    out.append(':');
    append_integer(out, std::int64_t{lower_bound} + length - 1);
    out.append(']');
  }
  out.append('=');
}

void append_level(const Type& element, ArrayReader& array, std::size_t depth, const DatumStyle& style,
                  Buffer& out, Buffer& scratch) {
  const auto dimensions = array.dimensions();
  out.append('{');
  for (std::int32_t i = 0; depth < dimensions.size() && i < dimensions[depth].length; ++i) {
    if (i > 0) out.append(element.delimiter);
    if (depth + 1 < dimensions.size()) {
      append_level(element, array, depth + 1, style, out, scratch);
    } else {
      append_element(element, array.next(), style, out, scratch);
    }
  }
  out.append('}');
}

void append_range(const Type& subtype, std::uint8_t flags, Bytes bounds, const DatumStyle& style,
                  Buffer& out) {
  if ((flags & kEmptyRange) != 0) {
    out.append("empty");
    return;
  }
  ValueWalker walker(bounds);
  Buffer scratch;
  const auto append_bound = [&] {
    append_member(subtype, inner_payload(subtype.storage, walker.next(subtype.storage)), is_range_syntax,
                  style, out, scratch);
  };
  out.append((flags & kLowerIncluded) != 0 ? '[' : '(');
  if ((flags & kNoLowerBound) == 0) append_bound();
  out.append(',');
  if ((flags & kNoUpperBound) == 0) append_bound();
  out.append((flags & kUpperIncluded) != 0 ? ']' : ')');
}

}  // namespace

void print_array(const Type& type, Bytes datum, const DatumStyle& style, Buffer& out) {
  ArrayReader array(type, datum);
  Buffer scratch;
  append_bounds(array.dimensions(), out);
  append_level(*type.element, array, 0, style, out, scratch);
}

void print_oid_vector(const Type& type, Bytes datum, Buffer& out) {
  constexpr Oid kInt2Vector{22};
  const bool small = type.base_oid == kInt2Vector;
  ArrayReader array(small ? Storage{2, 2} : Storage{4, 4}, datum);
  for (std::size_t i = 0; i < array.size(); ++i) {
    const Bytes element = array.next().bytes;
    if (i > 0) out.append(' ');
    append_integer(
        out, small ? whole<std::int16_t>(type, element) : std::int64_t{whole<std::uint32_t>(type, element)});
  }
}

// A composite is a heap tuple whose first 4 bytes serve as the varlena's header.
void print_composite(const Type& type, Bytes datum, const DatumStyle& style, Buffer& out) {
  ByteCursor in(datum);
  in.skip(Tuple::kUnloggedPrefix - 4, "composite header");
  const Tuple tuple(in.rest());
  if (tuple.column_count() > type.fields.size()) throw_malformed(type.name);
  ValueWalker walker(tuple.values());
  Arena inflated(0);
  Buffer scratch;
  out.append('(');
  std::string_view separator;
  for (std::size_t i = 0; i < type.fields.size(); ++i) {
    const Type::Field& field = type.fields[i];
    const bool present = i < tuple.column_count() && !tuple.is_null(i);
    Bytes value = present ? walker.next(field.storage) : Bytes{};
    if (!field.type) continue;
    out.append(std::exchange(separator, ","));
    if (!present) continue;
    if (field.storage.length == -1) {
      if (is_toast_pointer(value)) throw_malformed(type.name);
      value = varlena_payload(value, inflated);
    }
    append_member(*field.type, value, is_row_syntax, style, out, scratch);
  }
  out.append(')');
}

// | range type | the bounds that are not infinite | flags |
void print_range(const Type& type, Bytes datum, const DatumStyle& style, Buffer& out) {
  if (datum.size() < 5) throw_malformed(type.name);
  append_range(*type.element, datum.back(), datum.subspan(4, datum.size() - 5), style, out);
}

// | multirange type | count | a step to each range but the first | flags of each | padding | bounds |
// A step is the size of the range before, or with its top bit set an offset.
void print_multirange(const Type& type, Bytes datum, const DatumStyle& style, Buffer& out) {
  constexpr std::uint32_t kIsOffset = 0x80000000;
  const Type& subtype = *type.element->element;
  ByteCursor in(datum);
  in.skip(sizeof(Oid), "multirange type");
  const std::size_t count = in.read<std::uint32_t>("count of ranges");
  ByteCursor steps(in.take(count > 0 ? 4 * (count - 1) : 0, "multirange offsets"));
  const Bytes flags = in.take(count, "range flags");
  const std::size_t first = align_up(4 + in.position(), subtype.storage.alignment) - 4;
  out.append('{');
  for (std::size_t i = 0, start = first; i < count; ++i) {
    const std::uint32_t step = i + 1 < count ? steps.read<std::uint32_t>("multirange offset") : 0;
    std::size_t end = (step & kIsOffset) != 0 ? first + (step & ~kIsOffset) : start + step;
    if (i + 1 == count) end = datum.size();
    if (start > end || end > datum.size()) throw_malformed(type.name);
    if (i > 0) out.append(',');
    append_range(subtype, flags[i], datum.subspan(start, end - start), style, out);
    start = end;
  }
  out.append('}');
}

}  // namespace walsift
