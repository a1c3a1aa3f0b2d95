// Barman keeps each server in SERVER/wals/ and SERVER/base/ID/. There a Barman host has the folder data/, and
// one for each tablespace; barman-cloud has tar files.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/ascii.h"
#include "base/option_names.h"
#include "base/utf8.h"
#include "storage/backup/data_file_name.h"
#include "storage/backup/increment.h"
#include "storage/backup/named_backups.h"
#include "storage/backup/tar_backup.h"
#include "storage/repository/tools.h"

namespace walsift {
namespace {

constexpr std::size_t kMaxBarmanInfoSize = std::size_t{1} << 20;
constexpr std::size_t kMaxBarmanServers = 256;
constexpr std::string_view kMetaSuffix = "-backup.info";

// KEY=VALUE lines. Python's None counts as no value.
class BarmanInfo {
 public:
  explicit BarmanInfo(std::string_view text) {
    for (const auto part : std::views::split(without_byte_order_mark(text), '\n')) {
      const std::string_view line(part.begin(), part.end());
      const std::size_t equals = line.find('=');
      if (equals == std::string_view::npos || trim(line.substr(equals + 1)) == "None") continue;
      values_[std::string(trim(line.substr(0, equals)))] = trim(line.substr(equals + 1));
    }
  }

  std::string operator[](const std::string& key) const {
    const auto found = values_.find(key);
    return found != values_.end() ? found->second : "";
  }

 private:
  std::map<std::string, std::string> values_;
};

// The numbers outside the quotes of a Python list such as [('name', 16384, '/path')].
std::vector<std::string> tablespace_oids(std::string_view list) {
  std::vector<std::string> oids;
  char quote = 0;
  for (std::size_t at = 0; at < list.size(); ++at) {
    const char c = list[at];
    if (quote != 0) {
      if (c == '\\') ++at;
      if (c == quote) quote = 0;
    } else if (c == '\'' || c == '"') {
      quote = c;
    } else if (c == '(') {
      oids.emplace_back();
    } else if (c >= '0' && c <= '9' && !oids.empty()) {
      oids.back() += c;
    }
  }
  return oids;
}

// Without a manifest, nothing else shows that a whole tablespace is gone.
void check_has_tablespace(const ObjectStore& store, const std::string& folder, const FolderContent& content,
                          const std::string& oid) {
  const bool is_of_a_host = has_folder(content, folder + "data/");
  // A copy in a bucket lacks the folder of an empty one.
  if (has_folder(content, folder + oid + '/') || (is_of_a_host && store.is_remote())) return;
  const std::vector<ObjectInfo> objects =
      is_of_a_host ? store.list(folder + "data/").objects : content.objects;
  const auto is_its_tar = [&](const ObjectInfo& object) {
    return last_name(object.key).starts_with(oid + ".tar");
  };
  if (std::ranges::any_of(objects, is_its_tar)) return;
  throw Error(fmt::format("the backup \"{}\" lacks the files of tablespace {:.10}", store.path(folder), oid),
              kUseSoundBackup);
}

std::shared_ptr<const Backup> open_barman_files(const Store& store, const std::string& folder,
                                                std::string_view listed_tablespaces) {
  const FolderContent content = store->list(folder);
  for (const std::string& oid : tablespace_oids(listed_tablespaces))
    check_has_tablespace(*store, folder, content, oid);
  std::map<std::string, std::string> tablespaces;
  for (const std::string& child : content.folders) {
    if (parse_decimal(last_name(child))) tablespaces["pg_tblspc/" + last_name(child) + '/'] = child;
  }
  if (has_folder(content, folder + "data/")) {
    if (auto backup = open_backup_in(store, folder + "data/", tablespaces)) return backup;
  }
  std::vector<TarPart> parts = find_tar_parts(*store, content.objects, "data");
  if (parts.empty()) {
    throw MissingFileError(fmt::format("the files of the backup \"{}\" are missing", store->path(folder)),
                           kUseSoundBackup);
  }
  return open_tar_backup({.path = store->path(folder), .store = store, .parts = std::move(parts)});
}

void describe_by_barman(const BarmanInfo& info, BackupEntry& entry) {
  const std::optional<Lsn> start = parse_lsn(info["begin_xlog"]);
  const std::uint64_t timeline = parse_decimal(info["timeline"]).value_or(0);
  if (!start || timeline == 0 || timeline > UINT32_MAX) throw Error("it lacks begin_xlog or timeline");
  entry.start_time = info["begin_time"];
  entry.system_id = parse_decimal(info["systemid"]).value_or(0);
  entry.timeline = static_cast<Timeline>(timeline);
  entry.start = *start;
  entry.stop = parse_lsn(info["end_xlog"]);
  if (!info["snapshots_info"].empty()) {
    entry.refusal = Error(
        fmt::format("the backup {} is a disk snapshot, so the repository has no files of it", entry.label),
        worded("Mount the snapshot, and name its data directory with <base-backup>."));
  } else if (info["encryption"] == "gpg") {
    entry.refusal =
        Error(fmt::format("the backup {} is encrypted with PGP, which walsift does not read", entry.label),
              worded("Decrypt its tar files into a folder with gpg, and name that with <base-backup>."));
  }
  entry.is_unsupported = entry.refusal.has_value();
}

// An id is a time, so a parent comes before its children.
void link_to_parent(BackupEntry& entry, const std::string& parent_id, std::span<const BackupEntry> earlier) {
  const auto parent = std::ranges::find(earlier, parent_id, &BackupEntry::label);
  if (parent == earlier.end()) throw Error(fmt::format("it builds on {}, which is gone", parent_id));
  if (parent->refusal) throw Error(parent->refusal->summary());
  entry.open = [own = entry.open, before = parent->open] { return combine_backups(own(), before()); };
}

class BarmanRepository final : public Repository {
 public:
  BarmanRepository(const Store& store, std::vector<std::string> servers, std::vector<WalFolder> folders)
      : Repository(store), servers_(std::move(servers)), folders_(std::move(folders)) {}

  std::vector<WalFolder> wal_folders() const override { return folders_; }

 private:
  std::vector<BackupEntry> list_backups() const override {
    std::vector<BackupEntry> all;
    for (const std::string& server : servers_) std::ranges::move(backups_of(server), std::back_inserter(all));
    return all;
  }

  // By id. Barman 3.13.2 moved them from the backups' folders to meta/.
  std::map<std::string, std::string> info_files(const std::string& server) const {
    std::map<std::string, std::string> keys;
    for (const ObjectInfo& object : store()->list(server + "meta/").objects) {
      const std::string name = last_name(object.key);
      if (name.ends_with(kMetaSuffix)) keys[name.substr(0, name.size() - kMetaSuffix.size())] = object.key;
    }
    for (const std::string& folder : store()->list(server + "base/").folders) {
      if (!keys.contains(last_name(folder)) && store()->stat(folder + "backup.info"))
        keys[last_name(folder)] = folder + "backup.info";
    }
    for (const auto& [id, key] : keys) store()->prefetch(key);
    return keys;
  }

  std::vector<BackupEntry> backups_of(const std::string& server) const {
    std::vector<BackupEntry> entries;
    for (const auto& file : info_files(server)) {
      BackupEntry entry{.label = file.first, .tool = "Barman"};
      bool is_finished = true;
      fill_or_refuse(entry, [&] {
        const BarmanInfo info(read_all(*store()->open(file.second), kMaxBarmanInfoSize));
        if (info["status"].empty()) throw Error("it lacks a status");
        is_finished = info["status"] == "DONE" || info["status"] == "WAITING_FOR_WALS";
        if (!is_finished) return;
        entry.open = [store = store(), folder = fmt::format("{}base/{}/", server, file.first),
                      tablespaces = info["tablespaces"]] {
          return open_barman_files(store, folder, tablespaces);
        };
        describe_by_barman(info, entry);
        if (!info["parent_backup_id"].empty()) link_to_parent(entry, info["parent_backup_id"], entries);
      });
      if (is_finished) entries.push_back(std::move(entry));
    }
    return entries;
  }

  std::vector<std::string> servers_;  // their folders
  std::vector<WalFolder> folders_;
};

// Other programs have a folder named wals too, and a data directory has one named base.
bool is_barman_server(const ObjectStore& store, const std::string& folder) {
  const auto is_segment_folder = [](const std::string& key) { return last_name(key).size() == 16; };
  const auto is_its_list = [](const ObjectInfo& object) {
    return object.key.ends_with("/xlog.db") || object.key.ends_with("-xlog.db");
  };
  const FolderContent wals = store.list(folder + "wals/");
  return std::ranges::any_of(wals.folders, is_segment_folder) ||
         std::ranges::any_of(wals.objects, is_its_list);
}

}  // namespace

std::shared_ptr<Repository> open_barman(const RepositoryPlace& place, const FolderContent& root) {
  const ObjectStore& store = *place.store;
  if (!place.within.empty()) {
    if (!has_folder(root, "wals/") || !is_barman_server(store, "")) return nullptr;
    return std::make_shared<BarmanRepository>(place.store, std::vector<std::string>{""},
                                              std::vector<WalFolder>{{place.within}});
  }
  std::vector<std::string> servers;
  std::vector<WalFolder> folders;
  const auto add = [&](const std::string& server) {
    servers.push_back(server);
    folders.push_back({server + "wals/"});
    folders.push_back({server + "streaming/"});
  };
  if (has_folder(root, "wals/") && is_barman_server(store, "")) {
    add("");
  } else if (root.folders.size() <= kMaxBarmanServers && !has_folder(root, "pg_wal/")) {
    for (const std::string& child : root.folders) {
      if (last_name(child) == "lost+found" || last_name(child).starts_with('.')) continue;
      if (is_barman_server(store, child)) {
        add(child);
      } else {
        folders.push_back({child});
      }
    }
  }
  if (servers.empty()) return nullptr;
  return std::make_shared<BarmanRepository>(place.store, std::move(servers), std::move(folders));
}

}  // namespace walsift
