#include "sink/export/folder.h"

#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <vector>

#include "base/error.h"
#include "base/group_mark.h"

namespace walsift {

Folder::Folder(std::string path) : path_(std::move(path)) {
  while (path_.size() > 1 && path_.ends_with('/')) path_.pop_back();
}

// Only a manifest that has this very merge leads to its file.
std::string Folder::staged(const Entry& entry) const {
  if (entry.batch() == nullptr || entry.batch()->first == 0) return staged(entry.number);
  return fmt::format("{}/{}-{}-{:08x}", staging(), entry.is_recent() ? "merged" : "final", entry.number,
                     entry.batch()->crc32c);
}

std::string Folder::find_batch(const Entry& entry) const {
  if (!entry.is_recent() || path_exists(batch(entry))) return batch(entry);
  const std::string moved = path_ + "/" + entry.folder + "/" + entry.batch()->name;
  return path_exists(moved) ? moved : batch(entry);
}

void Folder::publish(std::span<const Entry> batches) const {
  std::vector<const Entry*> waiting;
  bool has_new_folders = false;
  for (const Entry& entry : batches) {
    if (!path_exists(staged(entry))) continue;
    waiting.push_back(&entry);
    const std::string parent = place_of(entry);
    if (path_exists(parent)) continue;
    make_folder(parent);
    has_new_folders = true;
  }
  if (has_new_folders) File::open(path_).sync();
  const std::optional<gid_t> readers = waiting.empty() ? std::nullopt : readers_of(path_);
  for (const Entry* entry : waiting) {
    if (readers) {
      const std::string parent = place_of(*entry);
      if (readers_of(parent) != readers) let_read(parent, *readers);
      let_read(staged(*entry), *readers);
    }
    if (std::rename(staged(*entry).c_str(), batch(*entry).c_str()) != 0 && errno != ENOENT)
      throw_system_error("publish", batch(*entry));
  }
}

std::uint64_t Folder::pruned() const {
  return path_exists(internal("pruned")) ? std::strtoull(read_file(internal("pruned")).c_str(), nullptr, 10)
                                         : 0;
}

void Folder::set_pruned(std::uint64_t number) const {
  make_folder(internal());
  replace_file(internal("pruned"), to_bytes(std::to_string(number) + "\n"));
}

std::uint64_t Folder::loaded() const {
  std::uint64_t number = 0;
  std::ifstream(internal("loaded")) >> number;
  return number;
}

void Folder::set_loaded(std::uint64_t number) const {
  try {
    File::edit(internal("loaded")).write_at(0, to_bytes(fmt::format("{:20}\n", number)));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): as in a folder that is mounted read-only
  }
}

std::optional<File> Folder::lock(const std::string& path) {
  File file = File::open(path);
  if (::flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno != EWOULDBLOCK) throw_system_error("lock", path);
  return std::nullopt;
}

void sync_file_system(const File& within) {
  if (::syncfs(within.descriptor()) != 0) throw_system_error("sync", within.path());
}

bool path_exists(const std::string& path) {
  if (::access(path.c_str(), F_OK) == 0) return true;
  if (errno != ENOENT) throw_system_error("examine", path);
  return false;
}

void make_folder(const std::string& path) {
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) throw_system_error("create the folder", path);
  inherit_readers(path);
}

void remove_file(const std::string& path) {
  if (::unlink(path.c_str()) != 0 && errno != ENOENT) throw_system_error("remove", path);
}

}  // namespace walsift
