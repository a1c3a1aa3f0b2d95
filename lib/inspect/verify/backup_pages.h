// Holds the pages of a backup against their headers and checksums, as the restored server would.
#pragma once

#include <string>
#include <vector>

#include "redo/backup/base_backup.h"

namespace walsift {

struct BadPage {
  std::string file;
  std::uint32_t block = 0;  // in its relation
};

// Reads the content to its end, and adds the pages that fail. Throws if there are too many to be torn ones.
void check_pages(StoredContent content, const BaseBackup& backup, std::vector<BadPage>& bad);

// A copy is torn if the server wrote the page meanwhile. This takes out those that a recovery replaces.
void excuse_torn_pages(const BaseBackup& backup, std::vector<BadPage>& bad);

}  // namespace walsift
