// Quoting for ClickHouse's SQL.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "pg/ids.h"
#include "sink/columnar/layout.h"

// Pieces of ClickHouse's SQL. Names and values reach a statement only through these.
namespace walsift::sql {

std::string name(std::string_view text);
std::string text(std::string_view value);
std::string texts(std::span<const std::string> values);  // an array

// `cells` are as `append_cell_text` prints them: one, or the elements of an array.
std::string value(const ColumnType& type, std::span<const std::optional<std::string>> cells);

// A condition on `_rel`, which holds for all rows if there are no `relations`.
std::string in_relations(std::span<const Oid> relations);

template <class Items, class Print>
std::string list(const Items& items, Print print, std::string_view separator = ", ") {
  std::string joined;
  for (const auto& item : items) {
    if (!joined.empty()) joined += separator;
    joined += print(item);
  }
  return joined;
}

}  // namespace walsift::sql
