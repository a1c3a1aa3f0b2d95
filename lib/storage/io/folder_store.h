// A folder of this machine as an object store.
#pragma once

#include <sys/stat.h>

#include <string>

#include "storage/io/object_store.h"

namespace walsift {

Store open_folder_store(const std::string& path);

// An ObjectInfo's version for a local file.
std::string file_version(const struct stat& status);

}  // namespace walsift
