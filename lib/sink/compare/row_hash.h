// Two hashes of a row that walsift and ClickHouse both compute: one of its identity, and one of its content.
//
//   cell    xxHash64 of its bytes; constants for NULL and NaN
//   array   the sum of xxHash64(element * K + its place); a map likewise, with its keys for places
//   row     xxHash64 of the sum of its cells, each times the odd factor of its column
#pragma once

#include <span>
#include <string>
#include <vector>

#include "sink/columnar/block.h"

namespace walsift {

// Indexes into a layout's `all_fields`.
struct HashedColumns {
  explicit HashedColumns(const Layout& layout);

  std::vector<std::size_t> identity, content;
};

inline std::size_t meta_index(const Layout& layout, Meta column) {
  return layout.columns.size() + static_cast<std::size_t>(column);
}

// One for each row.
std::vector<std::uint64_t> hash_rows(std::span<const Field> fields, const Block& block,
                                     std::span<const std::size_t> columns);

// The same in SQL. `value` is an expression of that type, and `cells` are results of `cell_hash_sql`.
std::string cell_hash_sql(const ColumnType& type, const std::string& value);
std::string row_hash_sql(std::span<const std::string> cells);

}  // namespace walsift
