// Decides what a table can be in the script: its columns, its parents and its partitioning.
//
// The rows must come in any case. So a column whose type cannot be had becomes text, one whose expression
// cannot be had keeps its stored values, and partitions whose key cannot be had inherit from their parent.
#pragma once

#include "catalog/definition/draft.h"

namespace walsift {

struct TableShape {
  std::string partition_key;  // what follows PARTITION BY
  std::string bound;          // of a partition
};

// Sorts the columns into the wanted and the unwanted. That is all that a table needs if it exists.
void choose_columns(Draft& draft, DraftTable& table);
// Fills in the rest of `table`, and requires what it uses.
TableShape shape_table(Draft& draft, DraftTable& table);

// The row of pg_attrdef, or null.
const SystemRow* default_of(Draft& draft, const DraftTable& table, const DraftColumn& column);

}  // namespace walsift
