// Parquet's data pages.
#pragma once

#include "sink/columnar/compressor.h"
#include "sink/columnar/file_format.h"
#include "sink/columnar/parquet/file_schema.h"

namespace walsift::parquet {

// Appends a version 1 data page to `out`:
//   PageHeader | zstd( repetition levels | definition levels | the values that are not NULL )
// Its bounds are in PLAIN encoding, strings without a length.
Chunk::Page append_page(Buffer& out, Compressor& compressor, const Leaf& leaf, const ColumnData& data,
                        std::size_t rows);

// The order of two bounds.
bool sorts_before(const ColumnType& type, std::string_view a, std::string_view b);

}  // namespace walsift::parquet
