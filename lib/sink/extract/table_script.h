// Tables as one psql transaction that makes and fills them. A script that is cut short cannot commit.
#pragma once

#include "base/file.h"
#include "catalog/definition/definitions.h"
#include "rows/extract/extraction.h"

namespace walsift {

struct TableScriptOptions {
  std::string into;        // the schema for all tables, if it is not their own
  bool data_only = false;  // they exist
};

// Returns what the database had besides.
OtherObjects write_table_script(Extraction& extraction, const TableScriptOptions& options, File& out);

}  // namespace walsift
