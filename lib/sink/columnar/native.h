// Writes ClickHouse's Native format.
#pragma once

#include <string>

#include "sink/columnar/file_format.h"

namespace walsift {

// ClickHouse's Native format, revision 0. A file is zstd frames that hold one block each:
//   column count, row count, then for each column: name, type, and the streams of its ColumnData
// Counts are LEB128, and names have a length before them.
const FileFormat& native_format();
// One block, not compressed.
void append_native_block(std::span<const Field> fields, const Block& block, Buffer& out);

// "Nullable(Decimal(12, 2))"
std::string clickhouse_type(const ColumnType& type);
// The type of its column in a table, which the user's design may have narrowed.
std::string stored_type(const Field& field);

}  // namespace walsift
