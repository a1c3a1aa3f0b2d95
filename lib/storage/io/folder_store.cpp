#include "storage/io/folder_store.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>

#include "storage/io/input.h"

namespace walsift {
namespace {

bool means_absence(int error) { return error == ENOENT || error == ENOTDIR; }

class FolderStore final : public ObjectStore {
 public:
  explicit FolderStore(std::string root) : ObjectStore(std::move(root)) {}

  bool is_remote() const override { return false; }

 private:
  static ObjectInfo describe(std::string key, const struct stat& status) {
    return {std::move(key), static_cast<std::uint64_t>(status.st_size), file_version(status)};
  }

  FolderContent list_folder(const std::string& folder, const std::string& after) const override {
    const std::string place = path(folder);
    FolderContent content;
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(place.c_str()), ::closedir);
    if (!stream && means_absence(errno)) return content;
    if (!stream) throw_system_error("list", place);
    while (true) {
      errno = 0;
      const dirent* const entry = ::readdir(stream.get());
      if (entry == nullptr && errno != 0) throw_system_error("list", place);
      if (entry == nullptr) return content;
      const std::string name = entry->d_name;
      if (name == "." || name == ".." || folder + name + '/' <= after) continue;
      struct stat status{};
      if (::fstatat(dirfd(stream.get()), name.c_str(), &status, 0) != 0) {
        if (!means_absence(errno)) throw_system_error("examine", place + name);
      } else if (S_ISDIR(status.st_mode)) {
        content.folders.push_back(folder + name + '/');
      } else if (S_ISREG(status.st_mode)) {
        content.objects.push_back(describe(folder + name, status));
      }
    }
  }

  // A pipe or a device is no object: reading it might never end.
  std::optional<ObjectInfo> stat_object(const std::string& key) const override {
    struct stat status{};
    if (::stat(path(key).c_str(), &status) != 0) {
      if (means_absence(errno)) return std::nullopt;
      throw_system_error("examine", path(key));
    }
    if (!S_ISREG(status.st_mode)) return std::nullopt;
    return describe(key, status);
  }

  StreamPtr open_object(const std::string& key, ByteRange range) const override {
    if (!stat_object(key)) throw MissingFileError(fmt::format("\"{}\" is missing", path(key)));
    return open_extent({.path = path(key), .offset = range.offset, .size = range.size});
  }
};

}  // namespace

Store open_folder_store(const std::string& path) {
  return std::make_shared<FolderStore>(path.empty() ? "./"
                                                    : path.substr(0, path.find_last_not_of('/') + 1) + '/');
}

std::string file_version(const struct stat& status) {
  return fmt::format("{} {}.{} {}.{}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

}  // namespace walsift
