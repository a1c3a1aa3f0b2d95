#include "sink/columnar/parquet/file_schema.h"

#include <algorithm>

namespace walsift::parquet {
namespace {

enum class Repetition : std::uint8_t { kRequired, kOptional, kRepeated };

// An annotation is written twice: as the ConvertedType that old readers know, and as a LogicalType.
struct Annotation {
  int converted, logical;
};
constexpr Annotation kString{0, 1}, kMap{1, 2}, kList{3, 3}, kDecimal{5, 5}, kDate{6, 6};
constexpr Annotation kTimestamp{10, 8}, kUInt32{13, 10}, kUInt64{14, 10}, kInt16{16, 10};
constexpr int kConvertedField = 6, kIdField = 9, kLogicalField = 10;

constexpr ColumnType kMapKey{.scalar = Scalar::kText, .shape = Shape::kMap};

// A column of the source has its attnum as field id, which is at most 1600 and outlasts renames.
constexpr int kFirstOwnId = 10'001, kElementIdOffset = 2000, kKeyIdOffset = 4000;

int field_id(const Field& field) {
  if (field.number != 0) return field.number;
  static const std::vector<Field> kOwn = Layout{.marks_unknown = true}.all_fields();
  return kFirstOwnId + static_cast<int>(std::ranges::find(kOwn, field.name, &Field::name) - kOwn.begin());
}

int leaf_id(const Leaf& leaf, const Field& field) {
  if (leaf.type.shape == Shape::kSingle) return field_id(field);
  return field_id(field) + (leaf.map_keys ? kKeyIdOffset : kElementIdOffset);
}

// The field id stands between the two annotations.
void annotate(Thrift& out, Annotation annotation, int id, const auto& parameters) {
  out.i32(kConvertedField, annotation.converted);
  out.i32(kIdField, id);
  out.structure(kLogicalField, [&] { out.structure(annotation.logical, parameters); });
}

void annotate(Thrift& out, Annotation annotation, int id) {
  annotate(out, annotation, id, [] {});
}

void annotate_integer(Thrift& out, Annotation annotation, int id, int bits, bool is_signed) {
  annotate(out, annotation, id, [&] {
    out.byte(1, bits);
    out.boolean(2, is_signed);
  });
}

void annotate_decimal(Thrift& out, const ColumnType& type, int id) {
  out.i32(kConvertedField, kDecimal.converted);
  out.i32(7, type.scale);
  out.i32(8, type.precision);
  out.i32(kIdField, id);
  out.structure(kLogicalField, [&] {
    out.structure(kDecimal.logical, [&] {
      out.i32(1, type.scale);
      out.i32(2, type.precision);
    });
  });
}

void annotate_timestamp(Thrift& out, int id, bool in_utc) {
  constexpr int kMicros = 2;
  annotate(out, kTimestamp, id, [&] {
    out.boolean(1, in_utc);
    out.structure(2, [&] { out.empty_structure(kMicros); });
  });
}

void annotate_values(Thrift& out, const ColumnType& type, int id) {
  if (type.scalar != Scalar::kBinary && physical_type(type) == Physical::kByteArray) {
    return annotate(out, kString, id);
  }
  switch (type.scalar) {
    case Scalar::kInt16: return annotate_integer(out, kInt16, id, 16, true);
    case Scalar::kUInt32: return annotate_integer(out, kUInt32, id, 32, false);
    case Scalar::kUInt64: return annotate_integer(out, kUInt64, id, 64, false);
    case Scalar::kDecimal: return annotate_decimal(out, type, id);
    case Scalar::kDate: return annotate(out, kDate, id);
    case Scalar::kTimestamp: return annotate_timestamp(out, id, false);
    case Scalar::kTimestampTz: return annotate_timestamp(out, id, true);
    default: return out.i32(kIdField, id);
  }
}

void write_values(Thrift& out, std::string_view name, const ColumnType& type, int id) {
  out.struct_element([&] {
    out.i32(1, physical_type(type));
    if (physical_type(type) == Physical::kFixed16) out.i32(2, 16);
    out.i32(3, type.nullable ? Repetition::kOptional : Repetition::kRequired);
    out.binary(4, name);
    annotate_values(out, type, id);
  });
}

// group NAME (ANNOTATION) { repeated group INNER { `children` follow } }
void write_groups(Thrift& out, const Field& field, bool optional, Annotation annotation,
                  std::string_view inner, int children) {
  out.struct_element([&] {
    out.i32(3, optional ? Repetition::kOptional : Repetition::kRequired);
    out.binary(4, field.name);
    out.i32(5, 1);
    annotate(out, annotation, field_id(field));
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
    const Field& field = fields[leaf.field];
    const std::vector<std::string_view> path = path_of(leaf, field);
    if (leaf.type.shape == Shape::kArray)
      write_groups(out, field, is_optional_list(leaf.type), kList, path[1], 1);
    if (leaf.map_keys) write_groups(out, field, false, kMap, path[1], 2);
    write_values(out, path.back(), leaf.type, leaf_id(leaf, field));
  }
}

}  // namespace walsift::parquet
