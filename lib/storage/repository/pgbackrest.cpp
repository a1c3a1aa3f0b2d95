// pgBackRest keeps each stanza in archive/STANZA/ and backup/STANZA/. The user's passphrase opens the info
// file of each; that holds the passphrase of the WAL or of the manifests, and a manifest that of the files.

#include <fmt/core.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/ascii.h"
#include "base/json_number.h"
#include "pg/time.h"
#include "storage/io/cipher.h"
#include "storage/repository/pgbackrest_backup.h"
#include "storage/repository/tools.h"

namespace walsift {
namespace {

constexpr int kMaxRepositoryNumber = 256;

// A key file holds the passphrase alone, or is pgBackRest's own configuration.
std::vector<std::string> passphrases_in(const std::string& text) {
  std::vector<std::string> found{text};
  for (const auto part : std::views::split(text, '\n')) {
    const std::string_view line = trim({part.begin(), part.end()});
    const std::size_t equals = line.find('=');
    const std::string_view name = trim(line.substr(0, equals));
    if (equals != std::string_view::npos && name.starts_with("repo") && name.ends_with("-cipher-pass"))
      found.emplace_back(trim(line.substr(equals + 1)));
  }
  return found;
}

std::vector<std::string> user_passphrases(const std::string& key_file) {
  if (!key_file.empty()) return passphrases_in(read_key_file(key_file));
  std::vector<std::string> found;
  for (int number = 1; number <= kMaxRepositoryNumber; ++number) {
    std::string passphrase = environment_value(fmt::format("PGBACKREST_REPO{}_CIPHER_PASS", number));
    if (!passphrase.empty()) found.push_back(std::move(passphrase));
  }
  return found;
}

std::optional<Lsn> lsn_member(const nlohmann::json& line, const char* key) {
  return line.contains(key) && line.at(key).is_string() ? parse_lsn(line.at(key).get<std::string>())
                                                        : std::nullopt;
}

void describe_by_info(const PgBackRestInfo& info, const nlohmann::json& line, BackupEntry& entry) {
  const PgBackRestInfo::Section& history = info.section("db:history");
  const auto cluster = history.find(line.at("db-id").dump());
  if (cluster == history.end()) throw Error("its cluster is not in the stanza's history");
  entry.system_id = whole_number<std::uint64_t>(nlohmann::json::parse(cluster->second).at("db-system-id"));
  const std::int64_t seconds = whole_number<std::uint32_t>(line.at("backup-timestamp-start"));
  entry.start_time = timestamp_text(seconds * kMicrosPerSecond - kUnixMicrosAtEpoch);

  const std::optional<Lsn> start = lsn_member(line, "backup-lsn-start");
  // A backup of a stopped server has no LSNs here, and neither has one from before pgBackRest 2.38.
  if (!start) return describe_backup(*entry.open(), entry);
  entry.start = *start;
  entry.stop = lsn_member(line, "backup-lsn-stop");
  const std::string timeline = line.at("backup-archive-start").get<std::string>().substr(0, 8);
  std::from_chars(timeline.data(), timeline.data() + timeline.size(), entry.timeline, 16);
}

// backup.info goes on listing a backup whose folder someone has removed, and those that take files from it.
void check_folders(const FolderContent& stanza, const std::string& folder, const std::string& label,
                   const nlohmann::json& line) {
  if (!has_folder(stanza, folder + label + '/')) throw Error("its folder is gone");
  const nlohmann::json references = line.value("backup-reference", nlohmann::json::array());
  for (const nlohmann::json& reference : references) {
    const auto& earlier = reference.get_ref<const std::string&>();
    if (!has_folder(stanza, folder + earlier + '/'))
      throw Error(fmt::format("it builds on {}, which is gone", earlier));
  }
}

bool has_info(const ObjectStore& store, const std::string& key) {
  return store.stat(key) || store.stat(key + ".copy");
}

Error lost_info(const ObjectStore& store, const std::string& key) {
  return Error(fmt::format("\"{}\" is missing, and so is its copy", store.path(key)),
               "Put a good copy of the file in its place.");
}

class PgBackRestRepository final : public Repository {
 public:
  PgBackRestRepository(const RepositoryPlace& place, std::vector<std::string> stanzas)
      : Repository(place.store), place_(place), stanzas_(std::move(stanzas)) {}

  std::vector<WalFolder> wal_folders() const override {
    std::vector<WalFolder> folders;
    for (const std::string& stanza : stanzas_) {
      const std::string folder = fmt::format("archive/{}/", stanza), key = folder + "archive.info";
      WalFolder& wal =
          folders.emplace_back(WalFolder{place_.within.starts_with(folder) ? place_.within : folder});
      if (!is_encrypted_info(*store(), key)) continue;
      const auto info = PgBackRestInfo::load(*store(), key, user_passphrases(place_.key_file));
      wal.decrypt = [passphrase = info ? info->inner_passphrase() : ""](StreamPtr stored) {
        return decrypt_aes_cbc(std::move(stored), passphrase);
      };
    }
    return folders;
  }

  void check_own_files() const override {
    for (const std::string& stanza : stanzas_) {
      const std::string key = fmt::format("archive/{}/archive.info", stanza);
      if (!has_info(*store(), key) && has_info(*store(), fmt::format("backup/{}/backup.info", stanza)))
        throw lost_info(*store(), key);
    }
  }

 private:
  std::vector<BackupEntry> list_backups() const override {
    std::vector<BackupEntry> entries;
    for (const std::string& stanza : stanzas_) {
      const std::string folder = fmt::format("backup/{}/", stanza);
      // Expiry removes a folder after its entry, so the folders are listed first.
      const FolderContent content = store()->list(folder);
      const auto info =
          PgBackRestInfo::load(*store(), folder + "backup.info", user_passphrases(place_.key_file));
      if (!info && content.folders.empty()) continue;  // a copy of the WAL alone
      if (!info) throw lost_info(*store(), folder + "backup.info");
      for (const auto& current : info->section("backup:current")) {
        BackupEntry& entry = entries.emplace_back(BackupEntry{.label = current.first, .tool = "pgBackRest"});
        entry.open = [store = store(), folder, label = entry.label, passphrase = info->inner_passphrase()] {
          return open_listed(store, folder, label, passphrase);
        };
        fill_or_refuse(entry, [&] {
          const nlohmann::json line = nlohmann::json::parse(current.second);
          describe_by_info(*info, line, entry);
          check_folders(content, folder, entry.label, line);
        });
      }
    }
    return entries;
  }

  static std::shared_ptr<const Backup> open_listed(const Store& store, const std::string& folder,
                                                   const std::string& label, const std::string& passphrase) {
    const std::string key = folder + label + "/backup.manifest";
    std::optional<PgBackRestInfo> manifest = PgBackRestInfo::load(*store, key, {passphrase});
    if (!manifest)
      throw MissingFileError(fmt::format("\"{}\" is missing", store->path(key)), kUseSoundBackup);
    // The twin is also written while a backup runs, and then lacks checksums.
    if (manifest->text("backup", "backup-label") != label ||
        !manifest->section("backup").contains("backup-timestamp-stop") ||
        manifest->section("backup").at("backup-timestamp-stop") == "0") {
      throw Error(fmt::format("\"{}\" is not that of the finished backup {}", manifest->path(), label),
                  kUseSoundBackup);
    }
    return open_pgbackrest_backup(store, folder, label, std::move(*manifest));
  }

  RepositoryPlace place_;
  std::vector<std::string> stanzas_;
};

}  // namespace

std::shared_ptr<Repository> open_pgbackrest(const RepositoryPlace& place, const FolderContent& root) {
  if (!has_folder(root, "archive/")) return nullptr;
  const ObjectStore& store = *place.store;
  const std::size_t stanza_end = place.within.find('/', std::string_view("archive/").size());
  const std::vector<std::string> folders = stanza_end != std::string::npos
                                               ? std::vector{place.within.substr(0, stanza_end + 1)}
                                               : list_past_wal(store, "archive/").folders;
  std::vector<std::string> stanzas;
  bool has_any_info = false;
  for (const std::string& folder : folders) {
    stanzas.push_back(last_name(folder));
    has_any_info = has_any_info || has_info(store, folder + "archive.info") ||
                   (has_folder(root, "backup/") &&
                    has_info(store, fmt::format("backup/{}/backup.info", stanzas.back())));
  }
  return has_any_info ? std::make_shared<PgBackRestRepository>(place, std::move(stanzas)) : nullptr;
}

}  // namespace walsift
