// Tables for other programs than PostgreSQL: only their rows, with a partitioned table as one.
#pragma once

#include "base/file.h"
#include "rows/extract/extraction.h"

namespace walsift {

// One object of columns a line. Throws UsageError unless it is one table, with its partitions and children.
void write_json_rows(Extraction& extraction, File& out);

// Throws UsageError if the folder is there and has anything in it.
void require_free_folder(const std::string& folder);
// A file in FOLDER/<table>/ for each table. None appears there before all are whole.
void write_parquet_tables(Extraction& extraction, const std::string& folder);

}  // namespace walsift
