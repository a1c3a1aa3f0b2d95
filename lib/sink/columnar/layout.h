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
  // Of a kBinary that is PostGIS's geometry or geography as WKB. Only Parquet has it.
  enum class Spatial : std::uint8_t { kNo, kPlanar, kSpherical };
  Spatial spatial = Spatial::kNo;
  std::int32_t srid = 0;   // of such a column; 0 if it has none
  bool as_stored = false;  // text that the first release began in hex goes on so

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

  // What the user's design says of it. Files always have `type`, in values that `stored_as` holds.
  bool chosen = false;    // `type` is not the one that the source's maps to
  std::string stored_as;  // a narrower type in ClickHouse, such as "Nullable(UInt8)" or "JSON"; or empty
  bool low_cardinality = false;
  std::string codec;
  std::string hash;  // for keyed hashes, which key made them; see `HashKey::id`

  bool operator==(const Field&) const = default;
};

// Which rows a table in ClickHouse shows.
enum class Mode : std::uint8_t {
  kCurrent,
  kHistory,      // one for each change
  kKeepDeleted,  // the current ones, and the last state of those that were deleted
};

// The user's design of a table in ClickHouse, but for its name and its columns.
struct Arrangement {
  // What a name in the expressions stands for, whatever the column is called now.
  struct Name {
    std::string written;
    std::int16_t number = 0;

    bool operator==(const Name&) const = default;
  };

  Mode mode = Mode::kCurrent;
  std::vector<std::string> order_by;
  std::string partition_by, ttl;
  std::vector<std::string> settings;  // "index_granularity = 1024"
  std::vector<Name> names;
  std::vector<std::int16_t> placing;   // the columns that `order_by` and `partition_by` read
  std::vector<std::int16_t> expiring;  // those of them that are there for a TTL which was added in ClickHouse
  std::uint32_t checksum = 0;          // of the design that it was made from; 0 for a table that has none

  bool operator==(const Arrangement&) const = default;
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

// In a table that shows deleted rows, the column that hides the marker of a row which has only moved.
inline constexpr std::string_view kHiddenFlag = "_walsift_hidden";

// Whether a source column cannot keep this name.
bool is_reserved_column(std::string_view name);

// The columns of one version of an exported table.
struct Layout {
  std::vector<Field> columns;    // the source's
  std::vector<std::size_t> key;  // indexes into `columns`; empty if rows are known by (_rel, _tid)
  bool marks_unknown = false;
  Arrangement design;

  bool operator==(const Layout&) const = default;

  // `columns`, then the Meta ones.
  std::vector<Field> all_fields() const;
  const Field* find(std::int16_t number) const;
  bool is_key(const Field& column) const;
  // Whether it is of the key, or decides where a row lies in ClickHouse. A deletion marker holds just these.
  bool is_identity(const Field& column) const;
};

}  // namespace walsift
