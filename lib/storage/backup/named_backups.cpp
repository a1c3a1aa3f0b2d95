#include "storage/backup/named_backups.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/file.h"
#include "base/option_names.h"
#include "storage/backup/backup_manifest.h"
#include "storage/backup/folder_backup.h"
#include "storage/backup/increment.h"
#include "storage/backup/tar_backup.h"
#include "storage/io/inflate.h"
#include "storage/io/tar.h"
#include "storage/location.h"

namespace walsift {
namespace {

constexpr const char* kControlFile = "global/pg_control";
constexpr const char* kSharedRelationMap = "global/pg_filenode.map";
constexpr std::size_t kMaxManifestSize = std::size_t{1} << 30;
constexpr std::size_t kMaxLabelSize = std::size_t{64} << 10;

// A location as a folder, and the file in it if it names one.
struct BackupPlace {
  Store store;
  std::string file;
};

BackupPlace place_of(std::string location, const Patience& patience) {
  while (location.size() > 1 && location.ends_with('/')) location.pop_back();
  std::error_code gone;
  if (is_store_url(location) ? !has_tar_name(location) : std::filesystem::is_directory(location, gone))
    return {open_store(location, patience)};
  const std::size_t name = location.rfind('/') + 1;
  return {open_store(name == 0 ? "." : location.substr(0, name), patience), location.substr(name)};
}

std::optional<std::string> read_if_there(const ObjectStore& store, const std::string& key,
                                         std::size_t limit) {
  return store.stat(key) ? std::optional(read_all(*store.open(key), limit)) : std::nullopt;
}

std::shared_ptr<const Backup> open_tar_files(const Store& store, const std::string& folder,
                                             std::string path) {
  const std::vector<ObjectInfo> objects = store->list(folder).objects;
  TarSet set{.path = std::move(path), .store = store, .parts = find_tar_parts(*store, objects, "base")};
  if (set.parts.empty()) return nullptr;
  set.wal_path = store->path(set.parts.back().key);
  for (const ObjectInfo& object : objects) {
    if (object.key.starts_with(folder + "pg_wal.") && has_tar_name(object.key))
      set.wal_path = store->path(object.key);
  }
  return with_manifest(open_tar_backup(std::move(set)),
                       read_if_there(*store, folder + "backup_manifest", kMaxManifestSize));
}

std::shared_ptr<const Backup> open_one_tar_file(const BackupPlace& place, const std::string& location) {
  if (!is_store_url(location) && !is_tar_file(location)) return nullptr;
  const auto files = open_tar_backup({.path = location,
                                      .store = place.store,
                                      .parts = {{place.file}},
                                      .wal_path = location,
                                      .may_have_top_folder = true});
  return with_manifest(files, files->read_editable("backup_manifest"));
}

// pg_basebackup puts it first.
std::optional<std::string> label_in_tar(const ObjectStore& store, const std::string& key) {
  TarReader tar(inflate_if_packed(store.open(key)));
  const std::optional<TarMember> first = tar.next();
  if (!first || first->name != "backup_label") return std::nullopt;
  std::array<std::uint8_t, 4096> bytes{};
  return std::string(as_text({bytes.data(), tar.read(bytes)}));
}

std::optional<std::string> peek_label_text(const BackupPlace& place) {
  const ObjectStore& store = *place.store;
  if (!place.file.empty())
    return has_tar_name(place.file) && store.stat(place.file) ? label_in_tar(store, place.file)
                                                              : std::nullopt;
  if (auto text = read_if_there(store, "backup_label", kMaxLabelSize)) return text;
  const std::vector<TarPart> parts = find_tar_parts(store, store.list("").objects, "base");
  return parts.empty() ? std::nullopt : label_in_tar(store, parts.back().key);
}

}  // namespace

std::shared_ptr<const Backup> open_backup_in(const Store& store, const std::string& folder,
                                             const std::map<std::string, std::string>& tablespaces) {
  // What is wrong with pg_control is for the reader to say.
  const bool is_plain = store->stat(folder + kControlFile) || store->stat(folder + kSharedRelationMap);
  if (!is_plain) return open_tar_files(store, folder, store->path(folder));
  const auto files = open_folder_backup(store, folder, tablespaces);
  return with_manifest(files, files->read_editable("backup_manifest"));
}

std::shared_ptr<const Backup> open_named_backup(const std::string& location, const Patience& patience) {
  const BackupPlace place = place_of(location, patience);
  const std::string path =
      place.file.empty() ? location : location.substr(0, location.find_last_not_of('/') + 1);
  if (!place.file.empty() && !is_store_url(path)) File::open(path);  // for its error
  const auto backup = place.file.empty()                ? open_backup_in(place.store, "")
                      : place.file.starts_with("base.") ? open_tar_files(place.store, "", path)
                                                        : open_one_tar_file(place, path);
  if (backup && (backup->find(kSharedRelationMap) || backup->find(kControlFile))) return backup;
  throw Error(fmt::format("\"{}\" is not a base backup: it has neither {} nor base.tar", path, kControlFile),
              "Name the folder that pg_basebackup wrote. Name a backup tool's repository as the ARCHIVE.");
}

std::optional<BackupLabel> peek_backup_label(const std::string& location, const Patience& patience) {
  const std::optional<std::string> text = peek_label_text(place_of(location, patience));
  try {
    return text ? std::optional(parse_backup_label(*text)) : std::nullopt;
  } catch (Error& error) {
    error.locate(fmt::format("the backup_label of \"{}\"", location));
    throw;
  }
}

void describe_backup(const Backup& backup, BackupEntry& entry) {
  const Major& major = backup.parse("PG_VERSION", parse_version_file);
  const ControlFile control = backup.parse(
      kControlFile, [&](const std::string& content) { return parse_control_file(to_bytes(content), major); });
  entry.system_id = control.system_id;
  entry.start = control.checkpoint.redo;
  entry.timeline = control.checkpoint.timeline;
  if (!backup.find("backup_label")) return;
  const BackupLabel label = backup.parse("backup_label", parse_backup_label);
  entry.start = label.start;
  entry.timeline = label.timeline;
}

std::vector<BackupEntry> list_named_backups(const std::vector<std::string>& locations,
                                            const Patience& patience) {
  struct Named {
    BackupEntry entry;
    std::optional<BackupLabel> label;
  };
  std::vector<Named> all;
  for (const std::string& location : locations) {
    Named& named = all.emplace_back(Named{{.label = location}, peek_backup_label(location, patience)});
    if (named.label) {
      named.entry.timeline = named.label->timeline;
      named.entry.start = named.label->start;
      named.entry.open = [location, patience] { return open_named_backup(location, patience); };
      continue;
    }
    std::shared_ptr<const Backup> backup = open_named_backup(location, patience);
    if (locations.size() > 1) describe_backup(*backup, named.entry);  // only to order them
    if (backup->find("backup_label")) named.label = backup->parse("backup_label", parse_backup_label);
    named.entry.open = [opened = std::move(backup)] { return std::shared_ptr(opened); };
  }
  std::ranges::stable_sort(all, {}, [](const Named& named) { return named.entry.start; });

  std::vector<BackupEntry> entries;
  for (Named& named : all) {
    if (named.label && named.label->incremental) {
      const auto parent = std::ranges::find_if(
          all, [&](const Named& other) { return other.label && named.label->builds_on(*other.label); });
      if (parent == all.end()) {
        throw Error(
            fmt::format("the backup \"{}\" is incremental, and builds on one that started at {}",
                        named.entry.label, named.label->parent_start.text()),
            worded("Name each backup of its chain with <base-backup>, as you would for pg_combinebackup."));
      }
      named.entry.open = [own = named.entry.open, earlier = parent->entry.open] {
        return combine_backups(own(), earlier());
      };
    }
    entries.push_back(named.entry);
  }
  return entries;
}

}  // namespace walsift
