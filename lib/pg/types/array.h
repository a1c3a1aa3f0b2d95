// Stored arrays.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pg/types/type.h"

namespace walsift {

// Steps through a stored array (ArrayType), whose offsets count a 4-byte header that `datum` lacks:
//   | dimensions | offset of the values, or 0 if none is null | element type | lengths | lower bounds |
//   | a bit for each element, 0 for null | padding to 8 | values |
class ArrayReader {
 public:
  static constexpr std::size_t kMaxDimensions = 6;

  struct Dimension {
    std::int32_t length = 0;
    std::int32_t lower_bound = 1;
  };

  // Throws on malformed bytes, as `next` does.
  ArrayReader(Storage element, Bytes datum);
  ArrayReader(const Type& array, Bytes datum) : ArrayReader(array.element->storage, datum) {}

  // None for an empty array.
  std::span<const Dimension> dimensions() const { return std::span(dimensions_).first(dimension_count_); }
  std::size_t size() const { return size_; }  // of all dimensions together
  bool may_have_nulls() const { return !null_bitmap_.empty(); }

  // Call it `size` times. Elements are stored or null, and the last dimension varies fastest.
  Value next();

 private:
  Storage element_;
  std::array<Dimension, kMaxDimensions> dimensions_;
  std::size_t dimension_count_ = 0;
  std::size_t size_ = 0;
  std::size_t index_ = 0;
  Bytes null_bitmap_;
  ValueWalker values_{{}};
};

// The content of a value within an array or a range, which hold nothing compressed or out of line.
Bytes inner_payload(Storage storage, Bytes value);

// The stored form of an array from PostgreSQL's text, such as `[0:1]={a,"b c"}`.
std::optional<std::string> parse_array(const Type& type, std::string_view text);

// The same, but with the elements left as text.
struct WrittenArray {
  std::vector<ArrayReader::Dimension> dimensions;
  std::vector<std::optional<std::string>> elements;
};
std::optional<WrittenArray> split_array(std::string_view text, char delimiter = ',');

}  // namespace walsift
