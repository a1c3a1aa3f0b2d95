// Writes Parquet files.
#pragma once

#include "sink/columnar/file_format.h"

namespace walsift {

// Apache Parquet:
//   "PAR1" | row groups, each column by column | FileMetaData | its size in 4 bytes | "PAR1"
// A chunk gives each column one page.
const FileFormat& parquet_format();

}  // namespace walsift
