#include "sink/compare/row_hash.h"

#include <fmt/core.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cmath>

namespace walsift {
namespace {

constexpr std::uint64_t kFactor = 0x9E3779B97F4A7C15, kNullHash = 0xC2B2AE3D27D4EB4F,
                        kNanHash = kNullHash + 1;

std::uint64_t mixed(std::uint64_t value) { return XXH64(&value, sizeof(value), 0); }
std::uint64_t column_factor(std::size_t place) { return mixed(place) | 1; }

// PostgreSQL prints every NaN alike.
std::uint64_t hash_value(Scalar scalar, Bytes cell) {
  if ((scalar == Scalar::kFloat32 && std::isnan(load<float>(cell.data()))) ||
      (scalar == Scalar::kFloat64 && std::isnan(load<double>(cell.data())))) {
    return kNanHash;
  }
  return XXH64(cell.data(), cell.size(), 0);
}

void add_cells(const ColumnType& type, const ColumnData& data, std::uint64_t factor,
               std::span<std::uint64_t> sums) {
  CellWalker values(data.values, type.width());
  std::size_t count = 0;
  const auto next_value = [&] {
    const Bytes cell = values.next();
    const bool is_null = type.nullable && data.nulls.data()[count] != 0;
    ++count;
    return is_null ? kNullHash : hash_value(type.scalar, cell);
  };
  if (type.shape == Shape::kSingle) {
    for (std::uint64_t& sum : sums) sum += factor * next_value();
    return;
  }
  CellWalker keys(data.keys, 0);
  for (std::size_t row = 0; row < sums.size(); ++row) {
    const auto end = load<std::uint64_t>(data.ends.data() + row * sizeof(std::uint64_t));
    const std::uint64_t size = end - count;
    for (std::uint64_t place = 1; place <= size; ++place) {
      const std::uint64_t label = type.shape == Shape::kMap ? hash_value(Scalar::kText, keys.next()) : place;
      sums[row] += factor * mixed(next_value() * kFactor + label);
    }
  }
}

std::string value_hash_sql(const ColumnType& type, const std::string& value) {
  std::string hash = fmt::format("xxHash64({})", value);
  if (type.scalar == Scalar::kFloat32 || type.scalar == Scalar::kFloat64)
    hash = fmt::format("if(isNaN({0}), {1}, xxHash64(reinterpretAsFixedString({0})))", value, kNanHash);
  return type.nullable ? fmt::format("ifNull({}, {})", hash, kNullHash) : hash;
}

// As a balanced tree, since ClickHouse limits the depth of an expression.
std::string weighted_sum_sql(std::span<const std::string> cells, std::size_t first) {
  if (cells.size() == 1) return fmt::format("{} * {}", cells.front(), column_factor(first));
  const std::size_t half = cells.size() / 2;
  return fmt::format("({} + {})", weighted_sum_sql(cells.first(half), first),
                     weighted_sum_sql(cells.subspan(half), first + half));
}

}  // namespace

// A design's sorting key may take rows for one that differ in the columns which it reads, so those are no
// part of the identity.
HashedColumns::HashedColumns(const Layout& layout) : identity(layout.key) {
  identity.push_back(meta_index(layout, Meta::kRel));
  if (layout.key.empty()) identity.push_back(meta_index(layout, Meta::kTid));
  for (std::size_t i = 0; i < layout.columns.size(); ++i) content.push_back(i);
  content.push_back(meta_index(layout, Meta::kRel));
  if (layout.key.empty()) content.push_back(meta_index(layout, Meta::kTid));
  content.push_back(meta_index(layout, Meta::kExact));
  if (layout.marks_unknown) content.push_back(meta_index(layout, Meta::kUnknown));
}

std::vector<std::uint64_t> hash_rows(std::span<const Field> fields, const Block& block,
                                     std::span<const std::size_t> columns) {
  std::vector<std::uint64_t> hashes(block.rows);
  for (std::size_t i = 0; i < columns.size(); ++i)
    add_cells(fields[columns[i]].type, block.columns[columns[i]], column_factor(i), hashes);
  for (std::uint64_t& hash : hashes) hash = mixed(hash);
  return hashes;
}

// A lambda's parameters have reserved names, so that they hide no column of the source.
std::string cell_hash_sql(const ColumnType& type, const std::string& value) {
  if (type.shape == Shape::kSingle) return value_hash_sql(type, value);
  const bool is_map = type.shape == Shape::kMap;
  return fmt::format("arraySum(arrayMap((_op, _xid) -> xxHash64({} * {} + {}), {}, {}))",
                     value_hash_sql(type, "_op"), kFactor, is_map ? "xxHash64(_xid)" : "_xid",
                     is_map ? "mapValues(" + value + ")" : value,
                     (is_map ? "mapKeys(" : "arrayEnumerate(") + value + ")");
}

std::string row_hash_sql(std::span<const std::string> cells) {
  return fmt::format("xxHash64({})", weighted_sum_sql(cells, 0));
}

}  // namespace walsift
