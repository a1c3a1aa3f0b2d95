#include "sink/columnar/mapping.h"

#include <algorithm>

#include "pg/types/numeric.h"
#include "pg/types/postgis.h"

namespace walsift {
namespace {

ColumnType map_numeric(std::int32_t typmod) {
  const std::optional<NumericLimits> limits = numeric_limits(typmod);
  if (!limits || limits->precision > ColumnType::kMaxPrecision || limits->scale < 0 ||
      limits->scale > limits->precision) {
    return {Scalar::kText};
  }
  return {.scalar = Scalar::kDecimal,
          .precision = static_cast<std::uint8_t>(limits->precision),
          .scale = static_cast<std::uint8_t>(limits->scale)};
}

ColumnType map_scalar(const Type& type, std::int32_t typmod) {
  switch (type.kind) {
    case TypeKind::kBool: return {Scalar::kBool};
    case TypeKind::kInt2: return {Scalar::kInt16};
    case TypeKind::kInt4: return {Scalar::kInt32};
    case TypeKind::kInt8: return {Scalar::kInt64};
    case TypeKind::kOid: return {Scalar::kUInt32};
    case TypeKind::kFloat4: return {Scalar::kFloat32};
    case TypeKind::kFloat8: return {Scalar::kFloat64};
    case TypeKind::kNumeric: return map_numeric(typmod >= 0 ? typmod : type.typmod);
    case TypeKind::kDate: return {Scalar::kDate};
    case TypeKind::kTimestamp: return {Scalar::kTimestamp};
    case TypeKind::kTimestampTz: return {Scalar::kTimestampTz};
    case TypeKind::kUuid: return {Scalar::kUuid};
    case TypeKind::kBytea: return {Scalar::kBinary};
    default: return {Scalar::kText};
  }
}

ColumnType map_column(const Column& column, bool as_string) {
  const bool is_array = !as_string && column.type->kind == TypeKind::kArray;
  ColumnType type = as_string ? ColumnType{Scalar::kText}
                              : map_scalar(is_array ? *column.type->element : *column.type, column.typmod);
  type.shape = is_array ? Shape::kArray : Shape::kSingle;
  type.nullable = is_array || !column.not_null;
  return type;
}

std::string field_name(const Table& root, const Column& column, const ColumnType& type,
                       const Layout& so_far) {
  std::string name = column.name;
  // ClickHouse takes arrays named x.a and x.b for one nested table, whose lengths must agree.
  if (type.shape == Shape::kArray) std::ranges::replace(name, '.', '_');
  const auto taken = [&] {
    if (name == column.name) return is_reserved_column(name);
    return is_reserved_column(name) || std::ranges::count(root.columns, name, &Column::name) > 0 ||
           std::ranges::count(so_far.columns, name, &Field::name) > 0;
  };
  while (taken()) name += '_';
  return name;
}

}  // namespace

bool names_column(std::string_view as_string, const Table& root, const Column& column) {
  const std::string name = root.name + "." + column.name;
  return as_string == name || as_string == root.schema + "." + name;
}

void use_wkb(Field& field, const Column& column) {
  constexpr std::int32_t kGeographySrid = 4326;
  const bool is_geography = column.type->kind == TypeKind::kGeography;
  const SpatialModifier modifier(column.typmod);
  if ((!is_geography && column.type->kind != TypeKind::kGeometry) || !modifier.allows_simple_features())
    return;
  field.type = {.scalar = Scalar::kBinary,
                .nullable = true,
                .spatial = is_geography ? ColumnType::Spatial::kSpherical : ColumnType::Spatial::kPlanar,
                .srid = is_geography && modifier.srid == 0 ? kGeographySrid : modifier.srid};
}

Layout map_table(const Table& root, std::span<const std::size_t> columns, const MappingOptions& options) {
  Layout layout{.marks_unknown = options.mark_unknown};
  for (const std::size_t index : columns) {
    const Column& column = root.columns[index];
    const ColumnType type = map_column(column, std::ranges::any_of(options.as_string, [&](const auto& name) {
                                         return names_column(name, root, column);
                                       }));
    layout.columns.push_back({field_name(root, column, type, layout), type, column.number});
  }
  for (const std::size_t index : root.key) {
    const auto found = std::ranges::find(columns, index);
    if (found != columns.end()) layout.key.push_back(static_cast<std::size_t>(found - columns.begin()));
  }
  // A deferrable key may be shared by two rows for a while, and a part of a key for ever.
  if (root.key_deferrable || layout.key.size() != root.key.size()) layout.key.clear();
  return layout;
}

}  // namespace walsift
