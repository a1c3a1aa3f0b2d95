// The jsonb operators of row filters.
#pragma once

#include "rows/filter/operand.h"

namespace walsift {

// ->, ->>, #> or #>> on the first operand. The others are the key, the index or the steps of the path.
Operand jsonb_operation(std::string_view op, std::span<const Operand> operands, const Casts& casts);

}  // namespace walsift
