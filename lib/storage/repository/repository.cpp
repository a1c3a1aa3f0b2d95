#include "storage/repository/repository.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/utf8.h"
#include "storage/archive/archive.h"
#include "storage/location.h"
#include "storage/repository/tools.h"

namespace walsift {
namespace {

// pgBackRest has the deepest: archive/STANZA/17-1/0000000100000000/.
constexpr int kMaxWalFolderDepth = 4;

std::shared_ptr<Repository> open_at(const RepositoryPlace& place, const FolderContent& root) {
  for (const auto open : {open_pgbackrest, open_walg, open_barman}) {
    if (std::shared_ptr<Repository> repository = open(place, root)) return repository;
  }
  return nullptr;
}

// `location` ends in a slash. Only the names of the tools' WAL folders lead to a look at the folder above.
std::shared_ptr<Repository> open_above(const std::string& location, const std::string& key_file,
                                       const Patience& patience) {
  std::size_t end = location.size() - 1;
  for (int depth = 0; depth < kMaxWalFolderDepth && end != 0 && end != std::string::npos; ++depth) {
    const std::size_t slash = location.rfind('/', end - 1);
    const std::string name = location.substr(slash + 1, end - slash - 1);
    const std::string root = location.substr(0, slash + 1);
    end = slash;
    if (name != "archive" && name != "wal_005" && name != "wals") continue;
    if (root.ends_with("://")) break;
    const RepositoryPlace place{open_store(root.empty() ? "." : root, patience), location.substr(root.size()),
                                key_file};
    // The user may have no right to list that folder, so the name stands for its content.
    if (std::shared_ptr<Repository> repository = open_at(place, {.folders = {name + '/'}})) return repository;
  }
  return nullptr;
}

}  // namespace

std::vector<BackupEntry> Repository::backups() const {
  const std::lock_guard lock(mutex_);
  if (!backups_) backups_ = list_backups();
  return *backups_;
}

void Repository::forget_backups() const {
  const std::lock_guard lock(mutex_);
  backups_.reset();
}

std::shared_ptr<Repository> open_repository(const std::string& location, const std::string& key_file,
                                            const Patience& patience) {
  std::error_code gone;
  if (!is_store_url(location) && !std::filesystem::is_directory(location, gone)) return nullptr;
  const RepositoryPlace place{open_store(location, patience), "", key_file};
  if (auto repository = open_at(place, list_past_wal(*place.store, ""))) return repository;
  return open_above(location.substr(0, location.find_last_not_of('/') + 1) + '/', key_file, patience);
}

std::vector<BackupEntry> repository_backups(const Archive& archive) {
  std::vector<BackupEntry> all;
  for (const auto& repository : archive.repositories()) {
    for (BackupEntry& entry : repository->backups()) {
      if (entry.system_id == 0 || entry.system_id == archive.identity().system_id)
        all.push_back(std::move(entry));
    }
  }
  std::ranges::stable_sort(all, {}, &BackupEntry::start);
  return all;
}

FolderContent list_past_wal(const ObjectStore& store, const std::string& folder) {
  return store.list(folder, folder + "00000G");
}

bool has_folder(const FolderContent& content, const std::string& key) {
  return std::ranges::find(content.folders, key) != content.folders.end();
}

std::string last_name(std::string_view key) {
  if (key.ends_with('/')) key.remove_suffix(1);
  return std::string(key.substr(key.rfind('/') + 1));
}

std::string environment_value(const std::string& name) {
  const char* const value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe): nothing sets any
  return value != nullptr ? value : "";
}

std::string read_key_file(const std::string& path) {
  // A pipe can be read only once.
  static std::mutex mutex;
  static std::map<std::string, std::string> piped;
  const std::lock_guard lock(mutex);
  if (const auto known = piped.find(path); known != piped.end()) return known->second;
  std::string key(without_byte_order_mark(read_file(path)));
  key.erase(key.find_last_not_of("\r\n") + 1);
  if (key.empty()) throw Error(fmt::format("the key file \"{}\" is empty", path));
  if (std::error_code gone; !std::filesystem::is_regular_file(path, gone)) piped[path] = key;
  return key;
}

void fill_or_refuse(BackupEntry& entry, const std::function<void()>& fill) {
  const auto refuse = [&](const std::string& cause) {
    entry.refusal = Error(
        fmt::format("what {} recorded of the backup {} cannot be read: {}", entry.tool, entry.label, cause),
        "Use another backup.");
  };
  try {
    fill();
  } catch (const Interruption&) {
    throw;
  } catch (const Error& error) {
    refuse(error.summary());
  } catch (const nlohmann::json::exception& error) {
    refuse(error.what());
  }
}

}  // namespace walsift
