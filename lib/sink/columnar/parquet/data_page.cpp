#include "sink/columnar/parquet/data_page.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/option_names.h"
#include "sink/columnar/cell_text.h"
#include "sink/columnar/parquet/packing.h"

namespace walsift::parquet {
namespace {

constexpr std::size_t kMaxBoundSize = 64;

template <class T>
std::string plain(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

template <class T>
bool less(std::string_view a, std::string_view b) {
  return load<T>(to_bytes(a).data()) < load<T>(to_bytes(b).data());
}

// The least and the greatest of some strings, each cut after kMaxBoundSize + 1 bytes.
class StringBounds {
 public:
  // `kept` has the same bytes as `text`, and lasts.
  void add(Bytes text, const std::uint8_t* kept) {
    const Head head{prefix_of(text), as_text({kept, std::min(text.size(), kMaxBoundSize + 1)})};
    if (std::exchange(empty_, false)) min_ = max_ = head;
    if (is_less(head, min_)) min_ = head;
    if (is_less(max_, head)) max_ = head;
  }

  std::string_view min() const { return min_.text; }
  std::string_view max() const { return max_.text; }

 private:
  struct Head {
    std::uint64_t prefix = 0;  // the first 8 bytes, as a number that sorts alike; it decides most comparisons
    std::string_view text;
  };

  static std::uint64_t prefix_of(Bytes text) {
    if (text.size() >= 8) return __builtin_bswap64(load<std::uint64_t>(text.data()));
    if (text.size() >= 4) {
      const std::uint64_t tail = load<std::uint32_t>(&text[text.size() - 4]);
      return __builtin_bswap64(load<std::uint32_t>(text.data()) | tail << 8 * (text.size() - 4));
    }
    std::uint64_t prefix = 0;
    for (std::size_t i = 0; i < text.size(); ++i) prefix |= std::uint64_t{text[i]} << (56 - 8 * i);
    return prefix;
  }

  static bool is_less(const Head& a, const Head& b) {
    if (a.prefix != b.prefix) return a.prefix < b.prefix;
    return std::min(a.text.size(), b.text.size()) <= 8 ? a.text.size() < b.text.size() : a.text < b.text;
  }

  Head min_, max_;
  bool empty_ = true;
};

// Encodes one leaf of one block, without the header and uncompressed.
class PageBody {
 public:
  PageBody(const Leaf& leaf, const ColumnData& data, Buffer& out)
      : type_(leaf.type), data_(data), stream_(leaf.map_keys ? data.keys : data.values), out_(out) {}

  Chunk::Page write(std::size_t rows) {
    count_ = type_.shape == Shape::kSingle ? rows : data_.elements;
    if (type_.shape == Shape::kSingle) {
      write_flat_levels();
    } else {
      write_nested_levels(rows);
    }
    page_.nulls = page_.values - present_;
    write_values();
    return std::move(page_);
  }

 private:
  bool is_null(std::size_t index) const { return type_.nullable && data_.nulls.data()[index] != 0; }

  void write_flat_levels() {
    page_.values = present_ = count_;
    if (!type_.nullable) return;
    Buffer levels;
    std::uint8_t* const defined = levels.extend(count_);
    const std::uint8_t* const nulls = data_.nulls.data();
    if (std::memchr(nulls, 1, count_) == nullptr) {
      std::memset(defined, 1, count_);
    } else {
      std::transform(nulls, nulls + count_, defined, [](std::uint8_t null) { return null ^ 1; });
      present_ -= static_cast<std::size_t>(std::count(nulls, nulls + count_, 1));
    }
    append_levels(out_, levels.bytes(), 1);
  }

  // Repetition 0 starts a row. The definitions of an optional list are 0 for NULL, 1 for empty, 2 for a NULL
  // element and 3 for a value. Those of other lists and of maps are 0 for empty and 1 for a value.
  void write_nested_levels(std::size_t rows) {
    Buffer repetitions, definitions;
    std::uint8_t* const repeated = repetitions.prepare(rows + count_);
    std::uint8_t* const defined = definitions.prepare(rows + count_);
    std::memset(repeated, 0, rows + count_);
    std::memset(defined, 0, rows + count_);
    const bool optional = is_optional_list(type_);
    const std::uint8_t highest = optional ? 3 : 1;
    std::size_t at = count_ == 0 && !optional ? rows : 0;
    for (std::size_t row = at, first = 0; row < rows; ++row) {
      const auto end = load<std::uint64_t>(data_.ends.data() + row * sizeof(std::uint64_t));
      if (first == end) defined[at++] = optional && data_.null_rows.data()[row] == 0;
      for (std::size_t i = first; i < end; ++i, ++at) {
        repeated[at] = i != first;
        defined[at] = is_null(i) ? 2 : highest;
        present_ += is_null(i) ? 0 : 1;
      }
      first = end;
    }
    page_.values = at;
    append_levels(out_, {repeated, at}, 1);
    append_levels(out_, {defined, at}, optional ? 2U : 1U);
  }

  // The values that are not NULL. They stay where they are if they can.
  template <class Stored, class T = Stored>
  std::span<const T> gather() {
    if (sizeof(Stored) == sizeof(T) && present_ == count_) {
      return {reinterpret_cast<const T*>(stream_.data()), count_};
    }
    auto* const values = reinterpret_cast<T*>(gathered_.prepare((count_ + 1) * sizeof(T)));
    for (std::size_t i = 0, kept = 0; i < count_; ++i) {
      values[kept] = load<Stored>(stream_.data() + i * sizeof(Stored));
      kept += is_null(i) ? 0 : 1;
    }
    return {values, present_};
  }

  template <class Order, class T>
  std::pair<Order, Order> note_bounds(std::span<const T> values) {
    if (values.empty()) return {};
    auto min = static_cast<Order>(values[0]), max = min;
    for (const T value : values) {
      min = std::min(min, static_cast<Order>(value));
      max = std::max(max, static_cast<Order>(value));
    }
    page_.min = plain(min);
    page_.max = plain(max);
    return {min, max};
  }

  template <class Order, class T>
  void write_integers(std::span<const T> values) {
    note_bounds<Order>(values);
    append_deltas(out_, values);
  }

  void write_booleans() {
    const Bytes values = gather<std::uint8_t>();
    note_bounds<std::uint8_t>(values);
    append_bits(out_, values, 1);
  }

  template <class T>
  void write_floats() {
    const std::span<const T> values = gather<T>();
    const auto [min, max] = note_bounds<T>(values);
    if (min == 0) page_.min = plain(-T{0});
    if (max == 0) page_.max = plain(T{0});
    // Readers skip a chunk by its bounds even when they look for NaN.
    page_.unordered = std::ranges::any_of(values, [](T value) { return std::isnan(value); });
    out_.append(Bytes(reinterpret_cast<const std::uint8_t*>(values.data()), values.size_bytes()));
  }

  void write_big_endian_decimals() {
    const std::span<const __int128> values = gather<__int128>();
    note_bounds<__int128>(values);
    std::ranges::reverse(page_.min);
    std::ranges::reverse(page_.max);
    for (const __int128 value : values) {
      out_.append_raw(__builtin_bswap64(static_cast<std::uint64_t>(value >> 64)));
      out_.append_raw(__builtin_bswap64(static_cast<std::uint64_t>(value)));
    }
  }

  // Each is a length of 4 bytes and its text. The room for all is made first, so that the bounds stay in
  // place.
  [[gnu::flatten]] void write_strings() {
    constexpr std::size_t kMaxCellText = 96;  // of a decimal or a UUID
    const std::size_t width = type_.width(), count = count_;
    const std::uint8_t* const nulls = present_ != count_ ? data_.nulls.data() : nullptr;
    CellWalker cells(stream_, width);
    std::uint8_t* to = out_.prepare(width == 0 ? stream_.size() + count * 4 : count * (4 + kMaxCellText));
    StringBounds bounds;
    for (std::size_t i = 0; i < count; ++i) {
      Bytes text = cells.next();
      if (nulls != nullptr && nulls[i] != 0) continue;
      if (width == 0) {
        copy_bytes(text, to + 4);
      } else {
        out_.advance_to(reinterpret_cast<char*>(to + 4));
        append_cell_text(type_, text, out_);
        text = {to + 4, out_.data() + out_.size()};
      }
      store(to, static_cast<std::uint32_t>(text.size()));
      bounds.add(text, to + 4);
      to += 4 + text.size();
    }
    out_.advance_to(reinterpret_cast<char*>(to));
    page_.min = bounds.min();
    page_.max = bounds.max();
    shorten_string_bounds();
  }

  // Cuts only at ASCII, so that text stays UTF-8.
  void shorten_string_bounds() {
    const auto drop_until = [](std::string& bound, unsigned limit) {
      while (!bound.empty() && static_cast<std::uint8_t>(bound.back()) >= limit) bound.pop_back();
    };
    page_.min_exact = page_.min.size() <= kMaxBoundSize;
    page_.max_exact = page_.max.size() <= kMaxBoundSize;
    if (!page_.min_exact) drop_until(page_.min, 0x80);
    if (page_.max_exact) return;
    drop_until(page_.max, 0x7F);
    page_.unordered = page_.max.empty();
    if (!page_.unordered) ++page_.max.back();
  }

  void write_values() {
    switch (type_.scalar) {
      case Scalar::kInt16: return write_integers<std::int32_t>(gather<std::int16_t, std::int32_t>());
      case Scalar::kUInt32: return write_integers<std::uint32_t>(gather<std::int32_t>());
      case Scalar::kUInt64: return write_integers<std::uint64_t>(gather<std::int64_t>());
      default: break;
    }
    switch (physical_type(type_)) {
      case Physical::kBoolean: return write_booleans();
      case Physical::kInt32: return write_integers<std::int32_t>(gather<std::int32_t>());
      case Physical::kInt64: return write_integers<std::int64_t>(gather<std::int64_t>());
      case Physical::kFloat: return write_floats<float>();
      case Physical::kDouble: return write_floats<double>();
      case Physical::kFixed16: return write_big_endian_decimals();
      case Physical::kByteArray: return write_strings();
    }
  }

  const ColumnType type_;
  const ColumnData& data_;
  const Buffer& stream_;
  Buffer& out_;
  Buffer gathered_;
  std::size_t count_ = 0;    // of values in `stream_`
  std::size_t present_ = 0;  // those that are not NULL
  Chunk::Page page_;
};

}  // namespace

Chunk::Page append_page(Buffer& out, Compressor& compressor, const Leaf& leaf, const ColumnData& data,
                        std::size_t rows) {
  Buffer& body = compressor.input();
  Chunk::Page page = PageBody(leaf, data, body).write(rows);
  const Bytes compressed = compressor.compress();
  if (std::max(body.size(), compressed.size()) > INT32_MAX) {
    throw Error("some values exceed the 2 GB that a Parquet page can hold", worded("Use <format> native."));
  }
  page.offset = out.size();
  Thrift header(out);
  header.struct_element([&] {
    constexpr int kDataPage = 0;
    header.i32(1, kDataPage);
    header.i32(2, body.size());
    header.i32(3, compressed.size());
    header.structure(5, [&] {
      header.i32(1, page.values);
      header.i32(2, value_encoding(physical_type(leaf.type)));
      header.i32(3, Encoding::kRle);
      header.i32(4, Encoding::kRle);
    });
  });
  page.inflated_size = out.size() - page.offset + body.size();
  out.append(compressed);
  page.size = out.size() - page.offset;
  return page;
}

bool sorts_before(const ColumnType& type, std::string_view a, std::string_view b) {
  if (type.scalar == Scalar::kUInt32) return less<std::uint32_t>(a, b);
  if (type.scalar == Scalar::kUInt64) return less<std::uint64_t>(a, b);
  switch (physical_type(type)) {
    case Physical::kInt32: return less<std::int32_t>(a, b);
    case Physical::kInt64: return less<std::int64_t>(a, b);
    case Physical::kFloat: return less<float>(a, b);
    case Physical::kDouble: return less<double>(a, b);
    case Physical::kFixed16: return a[0] != b[0] ? less<std::int8_t>(a, b) : a < b;
    case Physical::kBoolean:
    case Physical::kByteArray: break;
  }
  return a < b;
}

}  // namespace walsift::parquet
