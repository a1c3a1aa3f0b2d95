// The form of the columns whose types the first release exported as their stored bytes.
#pragma once

#include "catalog/table.h"
#include "sink/columnar/layout.h"

namespace walsift {

// Whether it has geometry, geography or aclitem, also within other types.
bool has_respelt_columns(const Layout& layout, const Table& root);

// For a table that the first release began, so that its rows have one spelling.
void keep_stored_bytes(Layout& layout, const Table& root);

// For Parquet. Columns stay text if they are in `as_string`, have a design, or identify a row: WKB lacks the
// SRID.
void use_wkb(Layout& layout, const Table& root, const std::vector<Binding::ColumnName>& as_string);

}  // namespace walsift
