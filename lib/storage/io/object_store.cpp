#include "storage/io/object_store.h"

#include <fmt/core.h>

#include <algorithm>

namespace walsift {

void ObjectStore::check_key(std::string_view key) const {
  const std::string enclosed = fmt::format("/{}/", key);
  if (key.starts_with('/') || key.find('\0') != std::string_view::npos ||
      enclosed.find("/../") != std::string::npos) {
    std::string shown(key);
    std::ranges::replace(shown, '\0', '?');
    throw Error(fmt::format("the name \"{}\" leads out of \"{}\"", shown, root_),
                "No backup tool writes such a name. Find out who has changed the repository.");
  }
}

FolderContent ObjectStore::list(const std::string& folder, const std::string& after) const {
  check_key(folder);
  FolderContent content = list_folder(folder, after);
  std::erase_if(content.objects, [&](const ObjectInfo& object) { return object.key <= after; });
  std::erase_if(content.folders, [&](const std::string& key) { return key <= after; });
  std::ranges::sort(content.objects, {}, &ObjectInfo::key);
  std::ranges::sort(content.folders);
  // A folder may be named on two pages of a listing.
  content.folders.erase(std::unique(content.folders.begin(), content.folders.end()), content.folders.end());
  return content;
}

std::optional<ObjectInfo> ObjectStore::stat(const std::string& key) const {
  check_key(key);
  return stat_object(key);
}

StreamPtr ObjectStore::open(const std::string& key, ByteRange range) const {
  check_key(key);
  return open_object(key, range);
}

void ObjectStore::prefetch(const std::string& key, ByteRange range) const {
  check_key(key);
  prefetch_object(key, range);
}

}  // namespace walsift
