// The catalog rows of temporary tables. They come and go all the time and no later run needs them, so a saved
// catalog has none, and is not saved again for them.
#pragma once

#include <optional>

#include "catalog/catalog.h"

namespace walsift {

// A catalog has no pg_class row of a temporary table, which gives its other rows away. A row of another table
// may seem so too while that is made or dropped, but then its pg_class row changes in the same transaction.
bool is_temporary_row(const CatalogRow& row, const Catalog& catalog);

// Nothing if the catalog has no such row.
std::optional<Catalog> without_temporary_rows(const Catalog& catalog);

}  // namespace walsift
