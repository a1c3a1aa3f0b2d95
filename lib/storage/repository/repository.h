// A backup tool's repository: where its WAL lies, with what key, and which backups it has.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "storage/backup/backup_entry.h"
#include "storage/io/object_store.h"
#include "storage/io/patience.h"

namespace walsift {

class Archive;

struct WalFolder {
  std::string folder;    // a key that is empty or ends in a slash; the WAL lies in it or below it
  StreamFilter decrypt;  // empty if the files are not encrypted
};

// Any thread may use it.
class Repository {
 public:
  Repository(const Repository&) = delete;
  Repository& operator=(const Repository&) = delete;
  virtual ~Repository() = default;

  const Store& store() const { return store_; }
  // Throws if they are encrypted, and the key is missing or wrong. It needs none of the backups.
  virtual std::vector<WalFolder> wal_folders() const = 0;

  // Throws if a file is gone that walsift can do without, and the tool's own restore cannot.
  virtual void check_own_files() const {}

  // The finished ones, of every cluster. They are listed once, so that the parts of a run agree on them.
  std::vector<BackupEntry> backups() const;
  // Has them listed anew when they are next asked for.
  void forget_backups() const;

 protected:
  explicit Repository(Store store) : store_(std::move(store)) {}

 private:
  virtual std::vector<BackupEntry> list_backups() const = 0;

  Store store_;
  mutable std::mutex mutex_;
  mutable std::optional<std::vector<BackupEntry>> backups_;
};

// The repository that `location` is, or whose WAL folder it is or lies in. Null if there is none. Keys come
// from `key_file` if that is not empty, else from the tools' own environment variables.
std::shared_ptr<Repository> open_repository(const std::string& location, const std::string& key_file,
                                            const Patience& patience);

// The backups of the archive's cluster in its repositories, oldest first.
std::vector<BackupEntry> repository_backups(const Archive& archive);

}  // namespace walsift
