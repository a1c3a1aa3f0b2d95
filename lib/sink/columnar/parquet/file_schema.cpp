#include "sink/columnar/parquet/file_schema.h"

namespace walsift::parquet {
namespace {

enum class Repetition : std::uint8_t { kRequired, kOptional, kRepeated };

// An annotation is written twice: as the ConvertedType that old readers know, and as a LogicalType.
struct Annotation {
  int converted, logical;
};
constexpr Annotation kString{0, 1}, kMap{1, 2}, kList{3, 3}, kDecimal{5, 5}, kDate{6, 6};
constexpr Annotation kTimestamp{10, 8}, kUInt32{13, 10}, kUInt64{14, 10}, kInt16{16, 10};
constexpr int kConvertedField = 6, kLogicalField = 10;

constexpr ColumnType kMapKey{.scalar = Scalar::kText, .shape = Shape::kMap};

void annotate(Thrift& out, Annotation annotation) {
  out.i32(kConvertedField, annotation.converted);
  out.structure(kLogicalField, [&] { out.empty_structure(annotation.logical); });
}

void annotate_integer(Thrift& out, Annotation annotation, int bits, bool is_signed) {
  out.i32(kConvertedField, annotation.converted);
  out.structure(kLogicalField, [&] {
    out.structure(annotation.logical, [&] {
      out.byte(1, bits);
      out.boolean(2, is_signed);
    });
  });
}

void annotate_decimal(Thrift& out, const ColumnType& type) {
  out.i32(kConvertedField, kDecimal.converted);
  out.i32(7, type.scale);
  out.i32(8, type.precision);
  out.structure(kLogicalField, [&] {
    out.structure(kDecimal.logical, [&] {
      out.i32(1, type.scale);
      out.i32(2, type.precision);
    });
  });
}

void annotate_timestamp(Thrift& out, bool in_utc) {
  constexpr int kMicros = 2;
  out.i32(kConvertedField, kTimestamp.converted);
  out.structure(kLogicalField, [&] {
    out.structure(kTimestamp.logical, [&] {
      out.boolean(1, in_utc);
      out.structure(2, [&] { out.empty_structure(kMicros); });
    });
  });
}

void annotate_values(Thrift& out, const ColumnType& type) {
  if (type.scalar != Scalar::kBinary && physical_type(type) == Physical::kByteArray) {
    return annotate(out, kString);
  }
  switch (type.scalar) {
    case Scalar::kInt16: return annotate_integer(out, kInt16, 16, true);
    case Scalar::kUInt32: return annotate_integer(out, kUInt32, 32, false);
    case Scalar::kUInt64: return annotate_integer(out, kUInt64, 64, false);
    case Scalar::kDecimal: return annotate_decimal(out, type);
    case Scalar::kDate: return annotate(out, kDate);
    case Scalar::kTimestamp: return annotate_timestamp(out, false);
    case Scalar::kTimestampTz: return annotate_timestamp(out, true);
    default: return;
  }
}

void write_values(Thrift& out, std::string_view name, const ColumnType& type) {
  out.struct_element([&] {
    out.i32(1, physical_type(type));
    if (physical_type(type) == Physical::kFixed16) out.i32(2, 16);
    out.i32(3, type.nullable ? Repetition::kOptional : Repetition::kRequired);
    out.binary(4, name);
    annotate_values(out, type);
  });
}

// group NAME (ANNOTATION) { repeated group INNER { `children` follow } }
void write_groups(Thrift& out, std::string_view name, bool optional, Annotation annotation,
                  std::string_view inner, int children) {
  out.struct_element([&] {
    out.i32(3, optional ? Repetition::kOptional : Repetition::kRequired);
    out.binary(4, name);
    out.i32(5, 1);
    annotate(out, annotation);
  });
  out.struct_element([&] {
    out.i32(3, Repetition::kRepeated);
    out.binary(4, inner);
    out.i32(5, children);
  });
}

}  // namespace

Physical physical_type(const ColumnType& type) {
  switch (type.scalar) {
    case Scalar::kBool: return Physical::kBoolean;
    case Scalar::kFloat32: return Physical::kFloat;
    case Scalar::kFloat64: return Physical::kDouble;
    case Scalar::kUuid: return Physical::kByteArray;  // Spark rejects Parquet's UUID
    default: break;
  }
  switch (type.width()) {
    case 2:
    case 4: return Physical::kInt32;
    case 8: return Physical::kInt64;
    case 16: return Physical::kFixed16;
    default: return Physical::kByteArray;  // also the decimals that Spark rejects and DuckDB rounds
  }
}

// Ids, times and LSNs rise in small steps, and packing those is far cheaper than having zstd find them.
Encoding value_encoding(Physical physical) {
  return physical == Physical::kInt32 || physical == Physical::kInt64 ? Encoding::kDeltaBinaryPacked
                                                                      : Encoding::kPlain;
}

std::vector<Leaf> leaves_of(std::span<const Field> fields) {
  std::vector<Leaf> leaves;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (fields[i].type.shape == Shape::kMap) leaves.push_back({i, kMapKey, true});
    leaves.push_back({i, fields[i].type});
  }
  return leaves;
}

std::vector<std::string_view> path_of(const Leaf& leaf, const Field& field) {
  if (leaf.type.shape == Shape::kSingle) return {field.name};
  if (leaf.type.shape == Shape::kArray) return {field.name, "list", "element"};
  return {field.name, "key_value", leaf.map_keys ? "key" : "value"};
}

void write_schema(Thrift& out, int id, std::span<const Field> fields) {
  const std::vector<Leaf> leaves = leaves_of(fields);
  std::size_t elements = 1 + leaves.size();
  for (const Field& field : fields) elements += field.type.shape == Shape::kSingle ? 0 : 2;
  out.list(id, Thrift::Kind::kStruct, elements);
  out.struct_element([&] {
    out.binary(4, "schema");
    out.i32(5, fields.size());
  });
  for (const Leaf& leaf : leaves) {
    const std::vector<std::string_view> path = path_of(leaf, fields[leaf.field]);
    if (leaf.type.shape == Shape::kArray)
      write_groups(out, path[0], is_optional_list(leaf.type), kList, path[1], 1);
    if (leaf.map_keys) write_groups(out, path[0], false, kMap, path[1], 2);
    write_values(out, path.back(), leaf.type);
  }
}

}  // namespace walsift::parquet
