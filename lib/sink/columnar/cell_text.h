// Cells as text.
#pragma once

#include "base/buffer.h"
#include "sink/columnar/layout.h"

namespace walsift {

// Appends the text of one value of a ColumnData. Dates and timestamps are their counts since 1970, booleans
// are 0 and 1, and binary is hex.
void append_cell_text(const ColumnType& type, Bytes cell, Buffer& out);

}  // namespace walsift
