#include "sink/columnar/layout.h"

#include <algorithm>
#include <array>

namespace walsift {
namespace {

struct ScalarInfo {
  std::string_view name;
  std::size_t width;
};

constexpr std::array<ScalarInfo, 15> kScalars = {{{"bool", 1},
                                                  {"int16", 2},
                                                  {"int32", 4},
                                                  {"int64", 8},
                                                  {"uint32", 4},
                                                  {"uint64", 8},
                                                  {"float32", 4},
                                                  {"float64", 8},
                                                  {"decimal", 0},
                                                  {"date", 4},
                                                  {"timestamp", 8},
                                                  {"timestamptz", 8},
                                                  {"uuid", 16},
                                                  {"text", 0},
                                                  {"binary", 0}}};

struct MetaField {
  std::string_view name;
  ColumnType type;
};

constexpr std::array<MetaField, 10> kMetaFields = {{{"_lsn", {Scalar::kUInt64}},
                                                    {"_seq", {Scalar::kUInt64}},
                                                    {"_xid", {Scalar::kUInt32}},
                                                    {"_commit_ts", {Scalar::kTimestampTz}},
                                                    {"_op", {Scalar::kText}},
                                                    {"_is_deleted", {Scalar::kBool}},
                                                    {"_rel", {Scalar::kUInt32}},
                                                    {"_tid", {Scalar::kUInt64}},
                                                    {"_exact", {Scalar::kText, Shape::kMap}},
                                                    {"_unknown", {Scalar::kText, Shape::kArray}}}};

// The first two are ours in ClickHouse, and the others are ClickHouse's own.
constexpr std::array<std::string_view, 5> kHiddenColumns = {"_version", kHiddenFlag, "_row_exists",
                                                            "_block_number", "_block_offset"};

}  // namespace

std::size_t ColumnType::width() const {
  if (scalar != Scalar::kDecimal) return kScalars[static_cast<std::size_t>(scalar)].width;
  if (precision <= 18) return precision <= 9 ? 4 : 8;
  return precision <= 38 ? 16 : 32;
}

std::string_view scalar_name(Scalar scalar) { return kScalars[static_cast<std::size_t>(scalar)].name; }

std::optional<Scalar> parse_scalar(std::string_view name) {
  const auto* const found = std::ranges::find(kScalars, name, &ScalarInfo::name);
  if (found == kScalars.end()) return std::nullopt;
  return static_cast<Scalar>(found - kScalars.begin());
}

// These are the changes that PostgreSQL makes without rewriting the table.
bool converts_exactly(const ColumnType& from, const ColumnType& to) {
  if (from.shape != to.shape || from.spatial != to.spatial || from.srid != to.srid ||
      from.as_stored != to.as_stored)
    return false;
  if (from.scalar == Scalar::kDecimal && to.scalar == Scalar::kDecimal) {
    return from.scale == to.scale && from.precision <= to.precision;
  }
  if (from.scalar == Scalar::kDecimal) return to.scalar == Scalar::kText && from.shape == Shape::kSingle;
  return from.scalar == to.scalar || (is_timestamp(from.scalar) && is_timestamp(to.scalar));
}

bool is_reserved_column(std::string_view name) {
  return std::ranges::count(kMetaFields, name, &MetaField::name) > 0 ||
         std::ranges::count(kHiddenColumns, name) > 0;
}

std::vector<Field> Layout::all_fields() const {
  std::vector<Field> fields = columns;
  for (const MetaField& meta : kMetaFields) fields.push_back({std::string(meta.name), meta.type});
  if (!marks_unknown) fields.pop_back();
  return fields;
}

const Field* Layout::find(std::int16_t number) const {
  const auto found = std::ranges::find(columns, number, &Field::number);
  return found == columns.end() ? nullptr : &*found;
}

bool Layout::is_key(const Field& column) const {
  return std::ranges::any_of(key, [&](std::size_t index) { return columns[index].number == column.number; });
}

bool Layout::is_identity(const Field& column) const {
  return is_key(column) || std::ranges::count(design.placing, column.number) > 0;
}

}  // namespace walsift
