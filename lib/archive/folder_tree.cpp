#include "archive/folder_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>

namespace walsift {
namespace {

constexpr std::int64_t kSecond = 1'000'000'000;

std::int64_t nanoseconds(const timespec& time) { return time.tv_sec * kSecond + time.tv_nsec; }

// File times move in ticks, and in whole seconds on some file systems.
bool is_settled(std::int64_t modified) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return std::abs(nanoseconds(now) - modified) > (modified % kSecond == 0 ? 2 * kSecond : kSecond / 50);
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

bool is_pg_wal(const std::string& folder) { return exists(folder + "archive_status"); }

// These hold files with the names of segments that are unchecked, rejected, or not WAL at all.
bool is_skipped(std::string_view folder) {
  constexpr std::array<std::string_view, 5> kSkipped = {"archive_status", "summaries", "incoming", "errors",
                                                        "lost+found"};
  return folder.starts_with('.') || std::ranges::find(kSkipped, folder) != kSkipped.end();
}

bool is_folder(DIR* parent, const dirent& entry) {
  if (entry.d_type != DT_UNKNOWN && entry.d_type != DT_LNK) return entry.d_type == DT_DIR;
  struct stat status{};
  return ::fstatat(dirfd(parent), entry.d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

}  // namespace

FolderTree::FolderTree(const std::vector<std::string>& paths) {
  std::map<std::string, Listing> named;
  for (const std::string& path : paths) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) throw_system_error("open", path);
    if (S_ISDIR(status.st_mode)) {
      roots_.push_back(path.substr(0, path.find_last_not_of('/') + 1) + '/');
    } else {
      add_file(path, named);
    }
  }
  for (auto& [folder, listing] : named) {
    listing.folder = folder;
    listing.is_pg_wal = is_pg_wal(folder);
    fixed_.push_back(std::make_shared<Listing>(std::move(listing)));
  }
  refresh();
}

void FolderTree::add_file(const std::string& path, std::map<std::string, Listing>& named) {
  const std::string_view name = base_name(path);
  named[path.substr(0, path.size() - name.size())].add(name);
}

bool FolderTree::refresh() {
  std::map<std::string, Folder> before = std::exchange(folders_, {});
  Visited visited;
  bool changed = false;
  for (const std::string& root : roots_) changed |= visit(root, before, visited);
  return changed || !before.empty();
}

bool FolderTree::visit(const std::string& path, std::map<std::string, Folder>& before, Visited& visited) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) {
    if (errno == ENOENT) return false;
    throw_system_error("open", path);
  }
  if (!visited.emplace(status.st_dev, status.st_ino).second) return false;

  const std::int64_t modified = nanoseconds(status.st_ctim);
  auto known = before.extract(path);
  bool changed = !known || !known.mapped().settled || known.mapped().modified != modified;
  Folder& folder = folders_[path];
  if (changed) {
    const bool settled = is_settled(modified);
    folder = scan(path);
    folder.modified = modified;
    folder.settled = settled;
    changed = !known || known.mapped().listing->texts != folder.listing->texts;
  } else {
    folder = std::move(known.mapped());
  }
  for (const std::string& child : folder.children) changed |= visit(child, before, visited);
  return changed;
}

FolderTree::Folder FolderTree::scan(const std::string& path) {
  auto listing = std::make_shared<Listing>();
  listing->folder = path;
  Folder folder{.listing = listing};
  if (exists(path + "PG_VERSION") && exists(path + "pg_wal")) {
    folder.children.push_back(path + "pg_wal/");
    return folder;
  }
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(path.c_str()), ::closedir);
  if (!stream) throw_system_error("list", path);
  listing->is_pg_wal = is_pg_wal(path);
  while (true) {
    errno = 0;
    const dirent* const entry = ::readdir(stream.get());
    if (entry == nullptr && errno != 0) throw_system_error("list", path);
    if (entry == nullptr) break;
    if (entry->d_type != DT_DIR && listing->add(entry->d_name)) continue;
    if (is_folder(stream.get(), *entry) && !is_skipped(entry->d_name)) {
      folder.children.push_back(path + entry->d_name + '/');
    }
  }
  std::ranges::sort(folder.children);
  return folder;
}

Listings FolderTree::listings() const {
  Listings all = fixed_;
  for (const auto& [path, folder] : folders_) all.push_back(folder.listing);
  std::erase_if(all, [](const auto& listing) { return listing->entries.empty(); });
  return all;
}

}  // namespace walsift
