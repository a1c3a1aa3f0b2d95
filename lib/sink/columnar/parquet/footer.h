// Reads back the footer of one of walsift's own Parquet files.
#pragma once

#include "sink/columnar/file_format.h"

namespace walsift::parquet {

// A chunk for each row group, in which a column's pages count as one. Throws unless the file has these
// fields.
std::vector<Chunk> split(std::span<const Field> fields, Bytes file);

}  // namespace walsift::parquet
