// A backup whose files lie one by one, as in a data directory.
#pragma once

#include <map>

#include "storage/backup/backup.h"
#include "storage/io/object_store.h"

namespace walsift {

// `folder` is empty or ends in a slash. `tablespaces` gives other folders of the store for those of the
// backup, as in {"pg_tblspc/16384/", "base/ID/16384/"}.
std::shared_ptr<const Backup> open_folder_backup(Store store, std::string folder,
                                                 std::map<std::string, std::string> tablespaces = {});

}  // namespace walsift
