// Catalog rows from their stored tuples.
#pragma once

#include "base/bytes.h"
#include "catalog/system_rows.h"

namespace walsift {

// Whether `relation` is one of the catalogs in rows.h.
bool is_followed_catalog(Oid relation);

// A tuple of such a catalog.
CatalogRow decode_catalog_row(Oid catalog, Bytes tuple, int major);

// Either tuple may be empty.
CatalogChange decode_catalog_change(Oid catalog, Bytes before, Bytes after, int major);

// Which of pg_class, pg_attribute and pg_type a tuple of one of the three belongs to; 0 for none.
Oid mapped_catalog_of(Bytes tuple, int major);

}  // namespace walsift
