// Chooses the exported type of each source column.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "catalog/table.h"
#include "sink/columnar/layout.h"

namespace walsift {

struct Designs;

struct MappingOptions {
  std::vector<std::string> as_string;  // "TABLE.COLUMN" or "SCHEMA.TABLE.COLUMN"
  bool mark_unknown = false;
  std::shared_ptr<const Designs> designs;  // null if the user has given no file of them
};

bool names_column(std::string_view as_string, const Table& root, const Column& column);

// The layout of a table that is no partition. `columns` are the indexes of the ones to export.
Layout map_table(const Table& root, std::span<const std::size_t> columns, const MappingOptions& options);

// For Parquet: turns the text of a geometry or geography into WKB. Any other field stays as it is.
void use_wkb(Field& field, const Column& column);

inline const DatumStyle& style_of(const ColumnType& type) {
  return type.as_stored ? DatumStyle::kStored : DatumStyle::kLasting;
}

}  // namespace walsift
