#pragma once

// Repositories in memory, for the unit tests and the fuzzer.

#include <fmt/format.h>
#include <openssl/sha.h>

#include <array>
#include <map>
#include <string>

#include "base/bytes.h"
#include "storage/backup/backup.h"
#include "storage/backup/file_content.h"
#include "storage/repository/pgbackrest_backup.h"
#include "storage/repository/tools.h"

namespace walsift {

using ForgedFiles = std::map<std::string, std::string>;

class ForgedStore final : public ObjectStore {
 public:
  explicit ForgedStore(ForgedFiles files) : ObjectStore("forged/"), files_(std::move(files)) {}

  bool is_remote() const override { return false; }

 private:
  FolderContent list_folder(const std::string& folder, const std::string& /*after*/) const override {
    FolderContent content;
    for (const auto& [key, bytes] : files_) {
      if (!key.starts_with(folder)) continue;
      const std::size_t slash = key.find('/', folder.size());
      if (slash == std::string::npos) content.objects.push_back({key, bytes.size()});
      if (slash != std::string::npos) content.folders.push_back(key.substr(0, slash + 1));
    }
    return content;
  }

  std::optional<ObjectInfo> stat_object(const std::string& key) const override {
    return files_.contains(key) ? std::optional(ObjectInfo{key, files_.at(key).size()}) : std::nullopt;
  }

  StreamPtr open_object(const std::string& key, ByteRange range) const override {
    if (!files_.contains(key)) throw MissingFileError(path(key) + " is missing");
    const std::string& bytes = files_.at(key);
    return memory_stream(path(key),
                         bytes.substr(std::min<std::uint64_t>(range.offset, bytes.size()), range.size));
  }

  ForgedFiles files_;
};

inline std::string sha1_text(std::string_view content) {
  std::array<std::uint8_t, SHA_DIGEST_LENGTH> digest{};
  SHA1(to_bytes(content).data(), content.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

// A manifest of pgBackRest with a right checksum. It lists one file, pg_data/NAME, as `line` says.
inline std::string forged_manifest(std::string_view name, std::string_view line, int format = 5) {
  const std::string respelt = fmt::format(
      R"({{"backrest":{{"backrest-format":{}}},"backup":{{"backup-reference":"A,B"}},"target:file":{{"pg_data/{}":{}}}}})",
      format, name, line);
  return fmt::format(
      "[backrest]\nbackrest-format={}\n\n[backup]\nbackup-reference=\"A,B\"\n\n[target:file]\npg_data/"
      "{}={}\n\n"
      "[backrest]\nbackrest-checksum=\"{}\"\n",
      format, name, line, sha1_text(respelt));
}

// The backup B, whose files have keys such as "B/pg_data/NAME" and "A/bundle/1".
inline std::shared_ptr<const Backup> forged_backup(const std::string& manifest, ForgedFiles files) {
  return open_pgbackrest_backup(std::make_shared<ForgedStore>(std::move(files)), "", "B",
                                PgBackRestInfo(manifest, "manifest"));
}

inline std::vector<BackupEntry> forged_backups(ForgedFiles files) {
  const RepositoryPlace place{std::make_shared<ForgedStore>(std::move(files))};
  for (const auto open : {open_pgbackrest, open_walg, open_barman}) {
    if (const auto repository = open(place, place.store->list(""))) return repository->backups();
  }
  return {};
}

}  // namespace walsift
