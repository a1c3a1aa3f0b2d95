// Reads the expressions that a user has typed into a design.
#pragma once

#include <string_view>

#include "sink/columnar/design.h"

namespace walsift {

// Spells it so that `sql_reading.h` can take it apart, and finds the columns that it reads. Throws
// UsageError for what would reach beyond one clause of CREATE TABLE.
DesignExpression read_design_expression(std::string_view text);
// The same for the rules of a TTL.
DesignExpression read_design_ttl(std::string_view text);

}  // namespace walsift
