// Row security. A table gets all its policies or none, since a part of them might open it wider than it was.
// With none it stays shut.
#pragma once

#include "catalog/definition/draft.h"

namespace walsift {

void add_row_security(Draft& draft, const DraftTable& table);

}  // namespace walsift
