// Exported types as Parquet's schema.
#pragma once

#include <span>
#include <vector>

#include "sink/columnar/layout.h"
#include "sink/columnar/parquet/thrift.h"

namespace walsift::parquet {

// The numbers are those of parquet.thrift.
enum class Physical : std::uint8_t {
  kBoolean = 0,
  kInt32 = 1,
  kInt64 = 2,
  kFloat = 4,
  kDouble = 5,
  kByteArray = 6,
  kFixed16 = 7
};
enum class Encoding : std::uint8_t { kPlain = 0, kRle = 3, kDeltaBinaryPacked = 5 };

Physical physical_type(const ColumnType& type);
Encoding value_encoding(Physical physical);

// Whether a list is optional. Those of the source are, and only they have nullable elements.
inline bool is_optional_list(const ColumnType& type) { return type.shape == Shape::kArray && type.nullable; }

// A column as Parquet stores it. A map makes two.
struct Leaf {
  std::size_t field;
  ColumnType type;
  bool map_keys = false;
};

std::vector<Leaf> leaves_of(std::span<const Field> fields);
std::vector<std::string_view> path_of(const Leaf& leaf, const Field& field);

// Writes a list of SchemaElement as field `id`.
void write_schema(Thrift& out, int id, std::span<const Field> fields);

}  // namespace walsift::parquet
