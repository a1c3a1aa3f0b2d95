#include "storage/archive/folder_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <filesystem>

#include "storage/io/tar.h"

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

bool is_pg_wal(const std::string& folder) {
  return has_pg_wal_name(folder) || exists(folder + "archive_status");
}

std::string folder_of(std::string_view path) {
  return std::string(path.substr(0, path.size() - base_name(path).size()));
}

bool is_wal_tar(std::string_view path) { return base_name(path).starts_with("pg_wal."); }

bool lies_in_skipped(const std::filesystem::path& folder) {
  return std::ranges::any_of(
      folder, [](const auto& part) { return part != ".." && is_skipped_folder(part.native()); });
}

bool is_folder(DIR* parent, const dirent& entry) {
  if (entry.d_type != DT_UNKNOWN && entry.d_type != DT_LNK) return entry.d_type == DT_DIR;
  struct stat status{};
  return ::fstatat(dirfd(parent), entry.d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

}  // namespace

FolderTree::FolderTree(const std::vector<std::string>& paths, std::vector<Root> roots)
    : roots_(std::move(roots)) {
  std::map<std::string, Listing> named;
  for (const std::string& path : paths) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) throw_system_error("open", path);
    if (S_ISDIR(status.st_mode)) {
      roots_.push_back({path.substr(0, path.find_last_not_of('/') + 1) + '/'});
    } else if (!named[folder_of(path)].add(base_name(path)) && S_ISREG(status.st_mode) &&
               (has_tar_name(path) || (paths.size() == 1 && is_tar_file(path)))) {
      add_tar(path);
    }
  }
  for (auto& [folder, listing] : named) {
    listing.folder = folder;
    listing.is_pg_wal = is_pg_wal(folder);
    fixed_.push_back(std::make_shared<Listing>(std::move(listing)));
  }
  refresh();
  add_tars_in_folders();
}

void FolderTree::add_tar(const std::string& path) {
  constexpr std::uint64_t kMaxMemberSize = std::uint64_t{2} << 30;
  std::map<std::string, Listing> folders;
  TarReader tar(path);
  while (const auto member = tar.next()) {
    const std::string folder = folder_of(member->name);
    if (folder.ends_with("archive_status/")) {
      folders[folder_of(folder.substr(0, folder.size() - 1))].is_pg_wal = true;
    } else if (parse_wal_file_name(base_name(member->name)) && !lies_in_skipped(folder)) {
      if (member->size > kMaxMemberSize) {
        throw Error(fmt::format("\"{}/{}\" is larger than any WAL segment", path, member->name));
      }
      folders[folder].add(base_name(member->name));
      folders[folder].extents.push_back(tar.extent());
    }
  }
  for (auto& [folder, listing] : folders) {
    listing.folder = fmt::format("{}/{}", path, folder);
    listing.is_pg_wal |= has_pg_wal_name(folder) || is_wal_tar(path);
    fixed_.push_back(std::make_shared<Listing>(std::move(listing)));
  }
}

// Most tar files in a repository are backups of great size, so they are opened only for want of other WAL.
void FolderTree::add_tars_in_folders() {
  for (const bool wal_tars : {true, false}) {
    const bool needed = !has_segments(listings());
    for (const auto& [path, folder] : folders_) {
      const bool named = wal_tars && std::ranges::find(roots_, path, &Root::path) != roots_.end();
      for (const std::string& tar : folder.tars) {
        if (is_wal_tar(tar) == wal_tars && (needed || named)) add_tar(tar);
      }
    }
  }
}

bool FolderTree::refresh() {
  std::map<std::string, Folder> before = std::exchange(folders_, {});
  Visited visited;
  bool changed = false;
  for (const Root& root : roots_) changed |= visit(root.path, root, before, visited);
  return changed || !before.empty();
}

bool FolderTree::visit(const std::string& path, const Root& root, std::map<std::string, Folder>& before,
                       Visited& visited) {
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
    folder = scan(path, root);
    folder.modified = modified;
    folder.settled = settled;
    changed = !known || known.mapped().listing->texts != folder.listing->texts;
  } else {
    folder = std::move(known.mapped());
  }
  for (const std::string& child : folder.children) changed |= visit(child, root, before, visited);
  return changed;
}

FolderTree::Folder FolderTree::scan(const std::string& path, const Root& root) {
  auto listing = std::make_shared<Listing>();
  listing->folder = path;
  listing->decrypt = root.decrypt;
  Folder folder{.listing = listing};
  if (exists(path + "PG_VERSION") && exists(path + "pg_wal")) {
    folder.children.push_back(path + "pg_wal/");
    return folder;
  }
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(path.c_str()), ::closedir);
  if (!stream && errno == ENOENT) return folder;  // pruned since it was seen
  if (!stream) throw_system_error("list", path);
  listing->is_pg_wal = is_pg_wal(path);
  while (true) {
    errno = 0;
    const dirent* const entry = ::readdir(stream.get());
    if (entry == nullptr && errno != 0) throw_system_error("list", path);
    if (entry == nullptr) break;
    if (entry->d_type != DT_DIR && listing->add(entry->d_name)) continue;
    if (is_folder(stream.get(), *entry) && !is_skipped_folder(entry->d_name)) {
      folder.children.push_back(path + entry->d_name + '/');
    } else if (has_tar_name(entry->d_name)) {
      folder.tars.push_back(path + entry->d_name);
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
