// WAL-G keeps its WAL in wal_005/. In basebackups_005/, NAME_backup_stop_sentinel.json marks a finished
// backup, and NAME/ has its tar files and the list of their members. A delta backup stores only some files,
// and of a relation only some pages.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "base/ascii.h"
#include "base/json_number.h"
#include "storage/backup/data_file_name.h"
#include "storage/backup/file_list.h"
#include "storage/backup/increment.h"
#include "storage/backup/tar_backup.h"
#include "storage/repository/tools.h"
#include "storage/repository/walg_key.h"

namespace walsift {
namespace {

constexpr const char* kWalgWal = "wal_005/";
constexpr const char* kWalgBackups = "basebackups_005/";
constexpr std::string_view kSentinelSuffix = "_backup_stop_sentinel.json";
constexpr std::size_t kMaxWalgJsonSize = std::size_t{1} << 30;
// WAL-G stores these apart, and does not list them.
constexpr std::array<std::string_view, 3> kUnlistedFiles = {"global/pg_control", "backup_label",
                                                            "tablespace_map"};

enum class WalgStorage : std::uint8_t { kWhole, kInParent, kChangedPages };
using WalgFiles = std::map<std::string, WalgStorage>;

nlohmann::json read_walg_json(const ObjectStore& store, const std::string& key,
                              const ListEntryVisitor& take) {
  const std::string text = read_all(*store.open(key), kMaxWalgJsonSize);
  try {
    return parse_file_list(text, take);
  } catch (Error& error) {
    error.locate('"' + store.path(key) + '"');
    throw;
  }
}

std::string sentinel_key(const std::string& label) {
  return fmt::format("{}{}{}", kWalgBackups, label, kSentinelSuffix);
}

std::string without_slash(std::string_view name) {
  consume(name, "/");
  return std::string(name);
}

bool is_unlisted(std::string_view name) { return std::ranges::count(kUnlistedFiles, name) > 0; }

class WalgBackup final : public Backup {
 public:
  WalgBackup(std::shared_ptr<const Backup> own, WalgFiles files, std::shared_ptr<const Backup> parent,
             bool lists_members)
      : Backup(own->path()),
        own_(std::move(own)),
        files_(std::move(files)),
        parent_(std::move(parent)),
        lists_members_(lists_members) {}

  void expect(const std::vector<std::string>& names) const override {
    own_->expect(names);
    if (parent_) parent_->expect(names);
  }

  std::vector<std::string> names() const override {
    std::vector<std::string> all;
    for (const auto& [name, storage] : files_) all.push_back(name);
    return all;
  }

  std::vector<BackupPiece> pieces() const override {
    std::vector<BackupPiece> all;
    if (parent_) all = inherited_pieces(*this, *parent_, [this] { return inherited_names(); });
    for (BackupPiece& piece : own_->pieces()) {
      all.push_back({piece.identity, [this, read = std::move(piece.read)](const BackupPiece::Visitor& visit) {
                       read([&](StoredContent content) {
                         const bool is_whole = storage_of(content.name) != WalgStorage::kChangedPages;
                         visit(is_whole ? std::move(content)
                                        : pages_of(std::move(content), read_walg_increment));
                       });
                     }});
    }
    if (!lists_members_)
      all.push_back(
          {path() + " as listed", [this](const BackupPiece::Visitor&) { check_relations_are_there(); }});
    return all;
  }

 private:
  // Nothing else shows that a whole tar file is gone. The list of files has folders and links too.
  void check_relations_are_there() const {
    const std::vector<std::string> stored = own_->names();
    const std::unordered_set<std::string_view> present(stored.begin(), stored.end());
    for (const auto& [name, storage] : files_) {
      if (storage != WalgStorage::kInParent && parse_relation_file_name(name) && !present.contains(name))
        throw Error(fmt::format("the backup \"{}\" lacks {}", path(), name), kUseSoundBackup);
    }
  }

  std::optional<WalgStorage> storage_of(const std::string& name) const {
    const auto found = files_.find(name);
    return found != files_.end() ? std::optional(found->second) : std::nullopt;
  }

  std::vector<std::string> inherited_names() const {
    std::vector<std::string> found;
    for (const auto& [name, storage] : files_) {
      if (storage != WalgStorage::kWhole) found.push_back(name);
    }
    return found;
  }

  std::optional<BackupFile> locate(const std::string& name) const override {
    const std::optional<WalgStorage> storage = storage_of(name);
    if (!storage) return is_unlisted(name) ? own_->find(name) : std::nullopt;
    if (storage == WalgStorage::kWhole) return own_->open(name);
    if (storage == WalgStorage::kInParent) return parent_->open(name);
    return lay_over(own_->open(name), read_walg_increment, parent_->open(name));
  }

  std::shared_ptr<const Backup> own_;
  WalgFiles files_;
  std::shared_ptr<const Backup> parent_;  // set if any file is not whole
  bool lists_members_;                    // of each tar file, which a backup of a remote server does not
};

// What is wanted of files_metadata.json, or of the sentinel of an older version.
struct WalgLists {
  void take(const std::string& list, const std::string& key, const nlohmann::json& entry) {
    if (list == "Files") {
      files[without_slash(key)] = !is_delta                             ? WalgStorage::kWhole
                                  : entry.value("IsSkipped", false)     ? WalgStorage::kInParent
                                  : entry.value("IsIncremented", false) ? WalgStorage::kChangedPages
                                                                        : WalgStorage::kWhole;
    } else if (list == "TarFileSets") {
      if ((member_count += entry.size()) > kMaxListedFiles)
        throw Error("its tar files have too many members");
      members[key] = entry.get<std::vector<std::string>>();
    }
  }

  bool is_delta = false;
  WalgFiles files;
  std::map<std::string, std::vector<std::string>> members;  // of each tar file
  std::size_t member_count = 0;
};

// A part may also name files that vanished or were skipped while it was written.
std::vector<TarPart> listed_parts(const ObjectStore& store, const std::string& folder,
                                  const WalgLists& lists) {
  const WalgFiles& files = lists.files;
  std::map<std::string, std::vector<std::string>> members;
  for (const ObjectInfo& object : store.list(folder).objects) members[last_name(object.key)];
  for (const auto& [part, listed] : lists.members) {
    std::vector<std::string>& names = members[part];
    for (const std::string& member : listed) {
      const std::string name = without_slash(member);
      const auto file = files.find(name);
      if (file != files.end() ? file->second != WalgStorage::kInParent : is_unlisted(name))
        names.push_back(name);
    }
  }
  std::vector<TarPart> parts;
  for (auto& [name, names] : members) {
    TarPart part{folder + name, "", std::move(names)};
    // The two small ones are tried first for a file that no list places.
    parts.insert(name.starts_with("part_") ? parts.end() : parts.begin(), std::move(part));
  }
  return parts;
}

std::shared_ptr<const Backup> open_walg_backup(const Store& store, const std::string& label,
                                               const StreamFilter& decrypt,
                                               std::shared_ptr<const Backup> parent) try {
  const std::string folder = kWalgBackups + label + '/', metadata_key = folder + "files_metadata.json";
  WalgLists lists{.is_delta = parent != nullptr};
  const auto take = std::bind_front(&WalgLists::take, &lists);
  const nlohmann::json sentinel = read_walg_json(*store, sentinel_key(label), take);
  // Older versions keep the lists in the sentinel, and the oldest have none.
  const bool lists_apart = !sentinel.contains("Files") && !sentinel.value("FilesMetadataDisabled", false) &&
                           (sentinel.contains("Version") || store->stat(metadata_key));
  if (lists_apart) read_walg_json(*store, metadata_key, take);
  auto own = open_tar_backup({.path = store->path(folder),
                              .store = store,
                              .parts = listed_parts(*store, folder + "tar_partitions/", lists),
                              .decrypt = decrypt});
  if (!lists.files.empty()) {
    return std::make_shared<WalgBackup>(std::move(own), std::move(lists.files), std::move(parent),
                                        !lists.members.empty());
  }
  if (!parent) return own;
  throw Error(fmt::format("the delta backup \"{}\" has no list of its files", own->path()), kUseSoundBackup);
} catch (const nlohmann::json::exception& error) {
  throw Error(fmt::format("the list of files of the backup \"{}\" is damaged: {}",
                          store->path(kWalgBackups + label), error.what()),
              kUseSoundBackup);
}

// base_SEGMENT, or base_SEGMENT_D_SEGMENT for a delta.
void describe_by_sentinel(const nlohmann::json& sentinel, BackupEntry& entry) {
  const std::string timeline = entry.label.substr(entry.label.find('_') + 1, 8);
  std::from_chars(timeline.data(), timeline.data() + timeline.size(), entry.timeline, 16);
  if (entry.timeline == 0) throw Error("its name has no timeline");
  entry.start = {whole_number<std::uint64_t>(sentinel.at("LSN"))};
  entry.stop = Lsn{whole_number<std::uint64_t>(sentinel.at("FinishLSN"))};
  entry.start_time = sentinel.value("StartTime", "");
  if (sentinel.contains("SystemIdentifier"))
    entry.system_id = whole_number<std::uint64_t>(sentinel.at("SystemIdentifier"));
}

// The name of a parent sorts before those of its deltas.
const BackupEntry* find_walg_parent(const nlohmann::json& sentinel, std::span<const BackupEntry> earlier) {
  if (sentinel.value("DeltaFrom", nlohmann::json()).is_null()) return nullptr;
  const std::string label = sentinel.at("DeltaFrom");
  const auto parent = std::ranges::find(earlier, label, &BackupEntry::label);
  if (parent == earlier.end()) throw Error(fmt::format("it builds on {}, which is gone", label));
  if (parent->refusal) throw Error(parent->refusal->summary());
  if (sentinel.contains("DeltaLSN") &&
      whole_number<std::uint64_t>(sentinel.at("DeltaLSN")) != parent->start.value)
    throw Error(fmt::format("it builds on another backup than the one that is now named {}", label));
  return &*parent;
}

class WalgRepository final : public Repository {
 public:
  explicit WalgRepository(const RepositoryPlace& place) : Repository(place.store), place_(place) {}

  std::vector<WalFolder> wal_folders() const override {
    return {{place_.within.empty() ? kWalgWal : place_.within, walg_decryption(place_.key_file)}};
  }

 private:
  std::vector<BackupEntry> list_backups() const override {
    std::vector<std::string> labels;
    for (const ObjectInfo& object : store()->list(kWalgBackups).objects) {
      const std::string name = last_name(object.key);
      if (!name.ends_with(kSentinelSuffix)) continue;
      labels.push_back(name.substr(0, name.size() - kSentinelSuffix.size()));
      store()->prefetch(object.key);
    }
    std::ranges::sort(labels);
    const StreamFilter decrypt = walg_decryption(place_.key_file);
    std::vector<BackupEntry> entries;
    for (const std::string& label : labels) {
      BackupEntry entry{.label = label, .tool = "WAL-G"};
      fill_or_refuse(entry, [&] {
        const nlohmann::json sentinel =
            read_walg_json(*store(), sentinel_key(label), [](const auto&... /*entry*/) {});
        describe_by_sentinel(sentinel, entry);
        const BackupEntry* const parent = find_walg_parent(sentinel, entries);
        entry.open = [store = store(), label, decrypt, before = parent != nullptr ? parent->open : nullptr] {
          return open_walg_backup(store, label, decrypt, before ? before() : nullptr);
        };
      });
      entries.push_back(std::move(entry));
    }
    return entries;
  }

  RepositoryPlace place_;
};

}  // namespace

std::shared_ptr<Repository> open_walg(const RepositoryPlace& place, const FolderContent& root) {
  return has_folder(root, kWalgWal) ? std::make_shared<WalgRepository>(place) : nullptr;
}

}  // namespace walsift
