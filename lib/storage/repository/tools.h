// The tools whose repositories are read, and what their readers share.
#pragma once

#include "storage/repository/repository.h"

namespace walsift {

struct RepositoryPlace {
  Store store;         // at the root of the repository
  std::string within;  // the WAL folder that the user named, or one below it; empty for the root itself
  std::string key_file;
};

// Each gives null if the place is not laid out as that tool does it. `root` leaves out the files of WAL.
std::shared_ptr<Repository> open_pgbackrest(const RepositoryPlace& place, const FolderContent& root);
std::shared_ptr<Repository> open_walg(const RepositoryPlace& place, const FolderContent& root);
std::shared_ptr<Repository> open_barman(const RepositoryPlace& place, const FolderContent& root);

// A listing that skips the names of WAL files, of which there may be millions.
FolderContent list_past_wal(const ObjectStore& store, const std::string& folder);
bool has_folder(const FolderContent& content, const std::string& key);
// "c" for "a/b/c" and "a/b/c/".
std::string last_name(std::string_view key);

// Empty if it is not set.
std::string environment_value(const std::string& name);
// Without a byte order mark and the end of its last line.
std::string read_key_file(const std::string& path);

// Has `fill` complete the entry, or notes in it why the backup cannot be read.
void fill_or_refuse(BackupEntry& entry, const std::function<void()>& fill);

}  // namespace walsift
