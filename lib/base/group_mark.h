// Folders whose content one group may read. All else that walsift writes is private to the user.
//
// Such a folder has the mode 1750, which nobody sets by chance, so any process that writes there can tell.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace walsift {

std::optional<gid_t> readers_of(const std::string& folder);
// A folder gets the mark.
void let_read(const std::string& path, gid_t group);
// For a new file or folder: if its parent has the mark, and its name begins with no dot.
void inherit_readers(const std::string& path);

}  // namespace walsift
