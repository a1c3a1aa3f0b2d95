#include "sink/export/group_access.h"

#include <filesystem>

#include "base/group_mark.h"
#include "sink/export/database_folders.h"
#include "sink/export/manifest_reader.h"

namespace walsift {
namespace {

void open_files_to(const std::string& folder, gid_t group) {
  for (const auto& item : std::filesystem::directory_iterator(folder)) {
    if (!item.is_symlink()) let_read(item.path(), group);
  }
  let_read(folder, group);
}

// Whatever else the user keeps in the folder stays as it is.
void open_export_to(const Folder& folder, gid_t group) {
  if (path_exists(folder.manifest())) {
    ManifestReader reader(folder);
    for (const auto& [oid, table] : reader.manifest().tables) {
      const std::string path = folder.path() + "/" + table.folder;
      if (!table.folder.empty() && path_exists(path)) open_files_to(path, group);
    }
  }
  if (path_exists(folder.recent())) open_files_to(folder.recent(), group);
  let_read(folder.manifest(), group);
  let_read(folder.journal(), group);
}

}  // namespace

// The mark comes last, so that the next run finishes what a crash has interrupted.
void let_group_read(const std::string& folder, gid_t group) {
  if (readers_of(folder) == group) return;
  const Folder top(folder);
  std::error_code ignored;  // `make_folder` reports it
  std::filesystem::create_directories(std::filesystem::absolute(top.path()).parent_path(), ignored);
  make_folder(top.path());
  if (!path_exists(top.manifest()) && !has_database_folders(folder)) require_no_foreign_content(folder);
  for (const DatabaseExport& database : list_database_folders(folder)) {
    open_export_to(Folder(database.path), group);
    let_read(database.path, group);
  }
  let_read(database_list_path(folder), group);
  open_export_to(top, group);
  let_read(top.path(), group);
}

}  // namespace walsift
