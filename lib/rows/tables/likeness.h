// Tells a table that may be another's successor, while a migration builds it under another name.
//
// Nothing in the WAL says where a table's values come from. So these go by looks, and only ever make walsift
// show less: such a table gets the hashes and the excluded columns of the other.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "catalog/table.h"

namespace walsift {

// Among the columns of an Exclusion, it marks a hold that the table has for its looks alone.
inline constexpr std::int16_t kByLikeness = 0;

// Whether it is the original's with words such as `new`, `tmp` or `v2` around it.
bool is_successor_name(std::string_view name, std::string_view original);

// For a new table: whether it has such a name, or all the original's columns and fewer others than those.
bool resembles(const Table& table, std::string_view original, std::span<const std::string> its_columns);

}  // namespace walsift
