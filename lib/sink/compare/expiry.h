// Which of the source's rows a table's TTL would have removed.
#pragma once

#include <string>

#include "sink/clickhouse/definition.h"

namespace walsift {

struct Expiry {
  std::string condition = "0";  // on a row of the source; it holds for all that may have expired
  // False if it may hold for others too: the TTL reads when a row was committed, or merges rows.
  bool is_exact = true;
};

Expiry expiry_of(const TableDefinition& table);

// What a column of the user's holds in a row that walsift inserts.
std::string value_in_new_row(const TableDefinition::Column& column);

}  // namespace walsift
