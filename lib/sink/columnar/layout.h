// The columns and types of an exported table.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace walsift {

enum class Scalar : std::uint8_t {
  kBool,
  kInt16,
  kInt32,
  kInt64,
  kUInt32,
  kUInt64,
  kFloat32,
  kFloat64,
  kDecimal,
  kDate,         // days since 1970
  kTimestamp,    // microseconds since 1970, in no zone
  kTimestampTz,  // the same, in UTC
  kUuid,
  kText,
  kBinary,
};

enum class Shape : std::uint8_t {
  kSingle,
  kArray,  // of one dimension
  kMap,    // from text
};

// The type of an exported column. For arrays and maps, `nullable` is about the elements.
struct ColumnType {
  static constexpr int kMaxPrecision = 76;

  Scalar scalar = Scalar::kText;
  Shape shape = Shape::kSingle;
  bool nullable = false;
  std::uint8_t precision = 0, scale = 0;  // of a decimal

  bool operator==(const ColumnType&) const = default;
  // Of one value in bytes; 0 for strings.
  std::size_t width() const;
};

inline bool is_timestamp(Scalar scalar) {
  return scalar == Scalar::kTimestamp || scalar == Scalar::kTimestampTz;
}
std::string_view scalar_name(Scalar scalar);
std::optional<Scalar> parse_scalar(std::string_view name);

// Whether values of `from` can be turned into `to` without the source's help and without loss.
bool converts_exactly(const ColumnType& from, const ColumnType& to);

struct Field {
  std::string name;
  ColumnType type;
  std::int16_t number = 0;  // the source column's attnum, which outlasts a rename

  bool operator==(const Field&) const = default;
};

// The columns that follow the source's.
enum class Meta : std::uint8_t {
  kLsn,
  kSeq,
  kXid,
  kCommitTime,
  kOp,
  kIsDeleted,
  kRel,
  kTid,
  kExact,
  kUnknown
};

// Whether a source column cannot keep this name.
bool is_reserved_column(std::string_view name);

// The columns of one version of an exported table.
struct Layout {
  std::vector<Field> columns;    // the source's
  std::vector<std::size_t> key;  // indexes into `columns`; empty if rows are known by (_rel, _tid)
  bool marks_unknown = false;

  bool operator==(const Layout&) const = default;

  // `columns`, then the Meta ones.
  std::vector<Field> all_fields() const;
  const Field* find(std::int16_t number) const;
  bool is_key(const Field& column) const;
};

}  // namespace walsift
