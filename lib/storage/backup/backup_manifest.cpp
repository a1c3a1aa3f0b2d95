#include "storage/backup/backup_manifest.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <unordered_set>

#include "base/json_number.h"
#include "base/utf8.h"
#include "pg/control_file.h"
#include "storage/backup/file_content.h"
#include "storage/backup/file_list.h"
#include "storage/io/digest_check.h"
#include "storage/io/object_store.h"

namespace walsift {
namespace {

// People edit these.
constexpr std::array<const char*, 3> kEditedFiles = {"postgresql.auto.conf", "recovery.signal",
                                                     "standby.signal"};
constexpr std::array<std::string_view, 4> kManifestDigests = {"SHA224", "SHA256", "SHA384", "SHA512"};

struct ListedFile {
  std::uint64_t size = 0;
  std::optional<std::uint32_t> crc;
  std::string_view algorithm;  // of `digest`, if it has one
  std::string digest;

  StreamPtr check_digest_of(StreamPtr content) const {
    return algorithm.empty() ? std::move(content) : check_digest(std::move(content), algorithm, digest);
  }
};
using ListedFiles = std::unordered_map<std::string, ListedFile>;

ListedFile listed_file(const nlohmann::json& entry) {
  ListedFile file{whole_number<std::uint64_t>(entry.at("Size"))};
  const std::string algorithm = entry.value("Checksum-Algorithm", "NONE");
  if (algorithm == "NONE") return file;
  const auto& hex = entry.at("Checksum").get_ref<const std::string&>();
  if (algorithm == "CRC32C") {
    std::uint32_t crc = 0;
    std::from_chars(hex.data(), hex.data() + hex.size(), crc, 16);
    file.crc = __builtin_bswap32(crc);  // the manifest spells the bytes in memory order
    return file;
  }
  const auto* const known = std::ranges::find(kManifestDigests, algorithm);
  if (known == kManifestDigests.end())
    throw Error(fmt::format("it has checksums of the kind {:.20}", algorithm));
  file.algorithm = *known;
  file.digest = hex;
  return file;
}

// It covers all lines but the last.
void check_own_checksum(const std::string& text, const nlohmann::json& manifest) {
  const std::size_t covered = text.rfind('\n', text.size() - 2) + 1;
  try {
    check_digest(to_bytes(text).first(covered), "backup_manifest", "SHA256",
                 manifest.at("Manifest-Checksum"));
  } catch (const ChecksumError&) {
    throw Error("it does not have its own checksum, as after an edit or a change of its line ends");
  }
}

struct BackupManifest {
  ListedFiles files;
  Lsn start = kMaxLsn;  // of the backup that it was written for
};

BackupManifest parse_backup_manifest(const std::string& text, const std::string& backup) {
  const auto damaged = [&](std::string_view cause) {
    return Error(fmt::format("the backup_manifest of \"{}\" is damaged: {}", backup, cause), kUseSoundBackup);
  };
  ListedFiles files;
  Lsn start = kMaxLsn;
  try {
    const auto take = [&](const std::string& list, const std::string& /*key*/, const nlohmann::json& entry) {
      if (list == "Files" && entry.contains("Path")) files[entry.at("Path")] = listed_file(entry);
      if (list == "WAL-Ranges")
        start = std::min(start, parse_lsn(entry.at("Start-LSN").get<std::string>()).value_or(kMaxLsn));
    };
    const nlohmann::json manifest = parse_file_list(text, take);
    if (!manifest.contains("Files")) throw Error("it lists no files");
    check_own_checksum(text, manifest);
  } catch (const nlohmann::json::exception& error) {
    throw damaged(error.what());
  } catch (const Error& error) {
    throw damaged(error.cause());
  }
  for (const char* name : kEditedFiles) files.erase(name);
  return {std::move(files), start};
}

// A server that was made by pg_basebackup keeps that manifest and label, and a backup by rsync copies both.
bool is_of_the_servers_origin(const BackupManifest& manifest, const Backup& files) {
  const auto start_in = [&](const char* label) { return files.parse(label, parse_backup_label).start; };
  return files.find("backup_label.old") && start_in("backup_label") != manifest.start &&
         start_in("backup_label.old") == manifest.start;
}

// People carry the label over by hand, which may change its line ends and nothing else.
void check_label(const Backup& files, const ListedFile& listed) {
  std::string text = files.read("backup_label");
  if (text.size() != listed.size) {
    text = std::string(without_byte_order_mark(text));
    std::erase(text, '\r');
  }
  StreamPtr content = memory_stream(files.path() + "/backup_label", std::move(text));
  read_through(*listed.check_digest_of(check_content(std::move(content), listed.size, listed.crc)));
}

class ListedBackup final : public Backup {
 public:
  ListedBackup(std::shared_ptr<const Backup> files, ListedFiles listed)
      : Backup(files->path()), files_(std::move(files)), listed_(std::move(listed)) {}

  std::string wal_path() const override { return files_->wal_path(); }
  void expect(const std::vector<std::string>& names) const override { files_->expect(names); }
  std::vector<std::string> names() const override { return files_->names(); }
  std::optional<std::string> read_editable(const std::string& name) const override {
    return files_->read_editable(name);
  }

  std::vector<BackupPiece> pieces() const override {
    std::vector<BackupPiece> all = files_->pieces();
    for (BackupPiece& piece : all) {
      piece.read = [this, read = std::move(piece.read)](const BackupPiece::Visitor& visit) {
        read([&](StoredContent content) {
          if (const auto listed = listed_.find(content.name); listed != listed_.end()) {
            const ListedFile& file = listed->second;
            content.bytes =
                file.check_digest_of(check_content(std::move(content.bytes), file.size, file.crc));
          }
          visit(std::move(content));
        });
      };
    }
    all.push_back({path() + " as listed", [this](const BackupPiece::Visitor&) { check_all_are_there(); }});
    return all;
  }

 private:
  MissingFileError lacking(const std::string& name) const {
    return MissingFileError(fmt::format("the backup \"{}\" lacks {}, which its manifest lists", path(), name),
                            kUseSoundBackup);
  }

  void check_all_are_there() const {
    const std::vector<std::string> names = files_->names();
    const std::unordered_set<std::string_view> present(names.begin(), names.end());
    for (const auto& [name, file] : listed_) {
      if (!present.contains(name) && !name.starts_with("pg_wal/")) throw lacking(name);
    }
  }

  std::optional<BackupFile> locate(const std::string& name) const override {
    std::optional<BackupFile> file = files_->find(name);
    const auto found = listed_.find(name);
    if (found == listed_.end()) return file;
    if (!file) throw lacking(name);
    const ListedFile& listed = found->second;
    if (file->size() != listed.size) {
      throw Error(fmt::format("\"{}\" has {} bytes, and backup_manifest says {}", file->path(), file->size(),
                              listed.size),
                  kUseSoundBackup);
    }
    file->crc = listed.crc;
    if (listed.algorithm.empty()) return file;
    return checked_file(*file,
                        [&listed](StreamPtr content) { return listed.check_digest_of(std::move(content)); });
  }

  std::shared_ptr<const Backup> files_;
  ListedFiles listed_;
};

}  // namespace

std::shared_ptr<const Backup> with_manifest(std::shared_ptr<const Backup> files,
                                            const std::optional<std::string>& manifest) {
  // A server that was started on the backup has made the manifest stale, and has removed the label.
  if (!manifest || !files->find("backup_label")) return files;
  BackupManifest listed = parse_backup_manifest(*manifest, files->path());
  if (is_of_the_servers_origin(listed, *files)) return files;
  if (const auto label = listed.files.extract("backup_label")) check_label(*files, label.mapped());
  return std::make_shared<ListedBackup>(std::move(files), std::move(listed.files));
}

}  // namespace walsift
