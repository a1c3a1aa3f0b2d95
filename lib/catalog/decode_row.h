// Catalog rows from their stored tuples.
#pragma once

#include "base/bytes.h"
#include "catalog/system_rows.h"

namespace walsift {

// A tuple of one of the catalogs in system_rows.h.
CatalogRow decode_catalog_row(Oid catalog, Bytes tuple, int major);

// Either tuple may be empty.
CatalogChange decode_catalog_change(Oid catalog, Bytes before, Bytes after, int major);

// Which of pg_class, pg_attribute, pg_type and pg_proc a tuple of one of the four belongs to; 0 for none.
Oid mapped_catalog_of(Bytes tuple, int major);

}  // namespace walsift
