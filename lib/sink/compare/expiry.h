// Which of the source's rows a table's TTL would have removed.
#pragma once

#include <optional>
#include <string>

#include "sink/clickhouse/definition.h"

namespace walsift {

// A condition on a row. Nothing if the source's rows do not tell: the TTL reads when a row was committed, or
// merges rows.
std::optional<std::string> expiry_condition(const TableDefinition& table);

// What a column of the user's holds in a row that walsift inserts.
std::string value_in_new_row(const TableDefinition::Column& column);

}  // namespace walsift
