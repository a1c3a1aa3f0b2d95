// Finds a database that a backup does not have by that name, as it was made or renamed later.
#pragma once

#include <optional>
#include <string>

#include "catalog/history/roll.h"

namespace walsift {

class PageSource;

// The catalog of the first one that has the name at `lsn` or after it; as it was made, if that is later.
// Nothing if there is none. An `oid` other than 0 takes the place of the name.
std::optional<RolledCatalog> find_later_database(PageSource& backup, const WalSource& wal,
                                                 const std::string& name, Oid oid, Lsn lsn);

}  // namespace walsift
