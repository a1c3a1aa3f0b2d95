#include "base/group_mark.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/error.h"

namespace walsift {
namespace {

constexpr mode_t kMarkedFolder = 01750, kGroupFile = 0640;

}  // namespace

std::optional<gid_t> readers_of(const std::string& folder) {
  struct stat status{};
  if (::stat(folder.c_str(), &status) != 0 || (status.st_mode & 01777) != kMarkedFolder) return std::nullopt;
  return status.st_gid;
}

// Another process may have moved or pruned it meanwhile.
void let_read(const std::string& path, gid_t group) {
  struct stat status{};
  const bool is_done = ::stat(path.c_str(), &status) == 0 &&
                       ::chown(path.c_str(), static_cast<uid_t>(-1), group) == 0 &&
                       ::chmod(path.c_str(), S_ISDIR(status.st_mode) ? kMarkedFolder : kGroupFile) == 0;
  if (!is_done && errno != ENOENT) throw_system_error("let the group read", path);
}

void inherit_readers(const std::string& path) {
  const std::filesystem::path item = std::filesystem::absolute(path);
  if (!item.has_filename() || item.filename().string().starts_with('.')) return;
  if (const std::optional<gid_t> group = readers_of(item.parent_path())) let_read(path, *group);
}

}  // namespace walsift
