#include "storage/backup/folder_backup.h"

#include <fmt/core.h>

#include <algorithm>

#include "storage/backup/data_file_name.h"
#include "storage/backup/file_content.h"

namespace walsift {
namespace {

// Links may lead in circles. The deepest files of a server are those of a tablespace, four folders down.
constexpr int kMaxFolderDepth = 6;

class FolderBackup final : public Backup {
 public:
  FolderBackup(Store store, std::string folder, std::map<std::string, std::string> tablespaces)
      : Backup(store->path(folder)),
        store_(std::move(store)),
        folder_(std::move(folder)),
        tablespaces_(std::move(tablespaces)) {}

  std::string wal_path() const override { return path(); }

  std::vector<std::string> names() const override {
    std::vector<std::string> found;
    walk("", 0, found);
    for (const auto& [name, folder] : tablespaces_) walk(name, 2, found);
    return found;
  }

  std::vector<BackupPiece> pieces() const override {
    std::vector<BackupPiece> all;
    for (const std::string& name : names()) {
      all.push_back(
          {store_->path(key_of(name)),
           [this, name](const BackupPiece::Visitor& visit) { visit({name, store_->open(key_of(name))}); },
           [this, name] { store_->prefetch(key_of(name), {0, BackupPiece::kAnnouncedBytes}); }});
    }
    return all;
  }

 private:
  std::string key_of(const std::string& name) const {
    for (const auto& [prefix, folder] : tablespaces_) {
      if (name.starts_with(prefix)) return folder + name.substr(prefix.size());
    }
    return folder_ + name;
  }

  std::optional<BackupFile> locate(const std::string& name) const override {
    const std::optional<ObjectInfo> object = store_->stat(key_of(name));
    if (object) return file_in_store(store_->path(object->key), store_, object->key, {0, object->size});
    // A backup that has expired since it was opened must not pass for one that never had the relation.
    const auto relation = parse_relation_file_name(name);
    if (relation && relation->segment == 0 && !store_->stat(folder_ + "global/pg_control"))
      throw MissingFileError(fmt::format("the backup \"{}\" is gone", path()), kUseSoundBackup);
    return std::nullopt;
  }

  void walk(const std::string& name, int depth, std::vector<std::string>& found) const {
    const std::string key = key_of(name);
    const FolderContent content = store_->list(key);
    for (const ObjectInfo& object : content.objects) found.push_back(name + object.key.substr(key.size()));
    for (const std::string& folder : content.folders) {
      const std::string child = name + folder.substr(key.size());
      if (depth < kMaxFolderDepth && child != "pg_wal/" && child != "lost+found/" &&
          !tablespaces_.contains(child))
        walk(child, depth + 1, found);
    }
  }

  Store store_;
  std::string folder_;
  std::map<std::string, std::string> tablespaces_;
};

}  // namespace

std::shared_ptr<const Backup> open_folder_backup(Store store, std::string folder,
                                                 std::map<std::string, std::string> tablespaces) {
  return std::make_shared<FolderBackup>(std::move(store), std::move(folder), std::move(tablespaces));
}

}  // namespace walsift
