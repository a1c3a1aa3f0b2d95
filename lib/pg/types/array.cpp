#include "pg/types/array.h"

#include <algorithm>
#include <charconv>

#include "base/ascii.h"
#include "pg/types/printers.h"

namespace walsift {
namespace {

constexpr std::size_t kHeaderSize = 4;
constexpr std::size_t kMaxElements = 0x7FFFFFF;

class ArrayScanner {
 public:
  ArrayScanner(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  std::optional<WrittenArray> scan() {
    std::vector<std::int32_t> lower_bounds;
    while (accept('[')) {
      if (std::from_chars(rest_.begin(), rest_.end(), lower_bounds.emplace_back()).ec != std::errc{})
        return {};
      rest_.remove_prefix(std::min(rest_.find(']'), rest_.size() - 1) + 1);
    }
    if (!lower_bounds.empty() && !accept('=')) return std::nullopt;
    if (!accept('{') || !(accept('}') || scan_level(0)) || !trim(rest_).empty()) return std::nullopt;
    if (lower_bounds.size() > array_.dimensions.size()) return std::nullopt;
    for (std::size_t i = 0; i < lower_bounds.size(); ++i) array_.dimensions[i].lower_bound = lower_bounds[i];
    return std::move(array_);
  }

 private:
  bool accept(char c) {
    while (!rest_.empty() && is_space(rest_.front())) rest_.remove_prefix(1);
    return consume(rest_, {&c, 1});
  }

  // From behind an opening brace to behind its closing one.
  bool scan_level(std::size_t depth) {
    auto& dimensions = array_.dimensions;
    if (depth == dimensions.size()) {
      if (depth == ArrayReader::kMaxDimensions || !array_.elements.empty()) return false;
      dimensions.emplace_back();
    }
    std::int32_t length = 0;
    for (; length == 0 || accept(delimiter_); ++length) {
      if (!(accept('{') ? scan_level(depth + 1) : depth + 1 == dimensions.size() && scan_element()))
        return false;
    }
    if (dimensions[depth].length == 0) dimensions[depth].length = length;
    return dimensions[depth].length == length && accept('}');
  }

  bool scan_element() {
    const bool quoted = accept('"');
    const std::string ends = quoted ? std::string("\"") : std::string("{}\"") + delimiter_;
    std::string text;
    std::size_t kept = 0;  // what is not trailing white space
    bool escapes = false;
    for (; !rest_.empty() && ends.find(rest_.front()) == std::string::npos; rest_.remove_prefix(1)) {
      const bool escaped = rest_.size() > 1 && consume(rest_, "\\");
      escapes = escapes || escaped;
      text += rest_.front();
      if (quoted || escaped || !is_space(rest_.front())) kept = text.size();
    }
    text.resize(kept);
    if (quoted ? !accept('"') : text.empty()) return false;
    const bool null = !quoted && !escapes && to_lower(text) == "null";
    array_.elements.push_back(null ? std::nullopt : std::optional(std::move(text)));
    return true;
  }

  std::string_view rest_;
  char delimiter_;
  WrittenArray array_;
};

void pad(Buffer& out, std::size_t alignment) {
  while (out.size() % alignment != 0) out.append('\0');
}

// With room for the varlena's header, so that offsets come out as stored.
Buffer store_header(const WrittenArray& array, Oid element_type) {
  const bool nulls =
      !std::ranges::all_of(array.elements, [](const auto& element) { return element.has_value(); });
  Buffer out;
  out.append_raw(std::array<std::uint32_t, 4>{0, static_cast<std::uint32_t>(array.dimensions.size()), 0,
                                              raw(element_type)});
  for (const auto& dimension : array.dimensions) out.append_raw(dimension.length);
  for (const auto& dimension : array.dimensions) out.append_raw(dimension.lower_bound);
  for (std::size_t i = 0; nulls && i < array.elements.size(); ++i) {
    if (i % 8 == 0) out.append('\0');
    if (array.elements[i]) out.data()[out.size() - 1] |= static_cast<std::uint8_t>(1 << (i % 8));
  }
  pad(out, 8);
  if (nulls) store(out.data() + 8, static_cast<std::uint32_t>(out.size()));
  return out;
}

}  // namespace

ArrayReader::ArrayReader(Storage element, Bytes datum) : element_(element) {
  ByteCursor in(datum);
  dimension_count_ = in.read<std::uint32_t>("count of array dimensions");
  const std::size_t values_offset = in.read<std::uint32_t>("offset of array values");
  in.skip(sizeof(Oid), "array element type");
  if (dimension_count_ > kMaxDimensions) throw_malformed("array");
  const std::span dimensions = std::span(dimensions_).first(dimension_count_);
  size_ = dimensions.empty() ? 0 : 1;
  for (Dimension& dimension : dimensions) {
    dimension.length = in.read<std::int32_t>("array length");
    size_ *= static_cast<std::uint32_t>(dimension.length);
    if (dimension.length < 0 || size_ > kMaxElements) throw_malformed("array");
  }
  for (Dimension& dimension : dimensions) dimension.lower_bound = in.read<std::int32_t>("array lower bound");
  if (size_ == 0) {
    dimension_count_ = 0;
    return;
  }
  if (values_offset != 0) null_bitmap_ = in.take((size_ + 7) / 8, "array null bitmap");
  const std::size_t start = align_up(kHeaderSize + in.position(), 8);
  in.skip(start - kHeaderSize - in.position(), "padding");
  if (values_offset != 0 ? values_offset != start : size_ > in.remaining()) throw_malformed("array");
  values_ = ValueWalker(in.rest());
}

Value ArrayReader::next() {
  const std::size_t index = index_++;
  if (may_have_nulls() && (null_bitmap_[index / 8] >> (index % 8) & 1) == 0) return {};
  return {Value::State::kStored, inner_payload(element_, values_.next(element_))};
}

Bytes inner_payload(Storage storage, Bytes value) {
  if (storage.length != -1) return value;
  if (is_toast_pointer(value) || (value[0] & 3) == 2) throw_malformed("array or range");
  return value.subspan((value[0] & 1) != 0 ? 1 : kHeaderSize);
}

std::optional<WrittenArray> split_array(std::string_view text, char delimiter) {
  return ArrayScanner(text, delimiter).scan();
}

std::optional<std::string> parse_array(const Type& type, std::string_view text) {
  const Type& element = *type.element;
  const std::optional<WrittenArray> array = split_array(text, element.delimiter);
  if (!array) return std::nullopt;
  Buffer out = store_header(*array, element.oid);
  for (const std::optional<std::string>& written : array->elements) {
    if (!written) continue;
    const std::optional<std::string> datum = parse_datum(element, *written);
    if (!datum) return std::nullopt;
    if (element.storage.length == -1)
      out.append_raw(static_cast<std::uint32_t>((kHeaderSize + datum->size()) << 2));
    out.append(*datum);
    pad(out, element.storage.alignment);
  }
  return std::string(out.text().substr(kHeaderSize));
}

}  // namespace walsift
