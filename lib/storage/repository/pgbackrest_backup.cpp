#include "storage/repository/pgbackrest_backup.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/ascii.h"
#include "base/json_number.h"
#include "base/option_names.h"
#include "pg/ids.h"
#include "storage/backup/file_content.h"
#include "storage/io/cipher.h"
#include "storage/io/digest_check.h"
#include "storage/io/inflate.h"
#include "storage/repository/pgbackrest_block_map.h"

namespace walsift {
namespace {

constexpr std::string_view kDataTarget = "pg_data/";
constexpr std::size_t kMaxBlockMapSize = std::size_t{64} << 20;
constexpr std::uint64_t kDefaultBlockChecksumSize = 6;
constexpr std::size_t kMaxPrefetchedFiles = 64;
constexpr std::uint64_t kMaxPrefetchedBytes = std::uint64_t{1} << 20;

// The raw form, which block maps and newer bundles have, saves the headers and checksums of each format.
struct PgBackRestCodec {
  std::string_view type, suffix, name, raw_name;
};
constexpr std::array kPgBackRestCodecs = {
    PgBackRestCodec{"none", "", "", ""},
    PgBackRestCodec{"gz", ".gz", "gzip", "zlib"},
    PgBackRestCodec{"lz4", ".lz4", "lz4", "lz4"},
    PgBackRestCodec{"zst", ".zst", "zstd", "zstd"},
    PgBackRestCodec{"bz2", ".bz2", "bzip2", "bzip2"},
};

const PgBackRestCodec& codec_of(const PgBackRestInfo& manifest) {
  std::string type = manifest.text("backup:option", "option-compress-type");
  if (type.empty()) {
    const PgBackRestInfo::Section& options = manifest.section("backup:option");
    const auto compress = options.find("option-compress");
    type = compress != options.end() && compress->second == "true" ? "gz" : "none";
  }
  const auto* const codec = std::ranges::find(kPgBackRestCodecs, type, &PgBackRestCodec::type);
  if (codec != kPgBackRestCodecs.end()) return *codec;
  throw Error(fmt::format("\"{}\" is of a backup that is compressed with {:.20}, which walsift does not read",
                          manifest.path(), type),
              worded("Restore it with pgBackRest, and name the folder with <base-backup>."));
}

// A line of the manifest's [target:file].
struct ManifestFile {
  std::string target;  // its name there
  std::string holder;  // the label of the backup that has it, or its map
  std::uint64_t size = 0, stored_size = 0;
  std::string checksum, stored_checksum;
  std::uint64_t bundle = 0, offset = 0;
  std::uint64_t block_size = 0, block_checksum_size = 0, map_size = 0;
};

class PgBackRestBackup final : public Backup {
 public:
  PgBackRestBackup(Store store, std::string stanza, std::string label, PgBackRestInfo manifest)
      : Backup(store->path(stanza + label)),
        store_(std::move(store)),
        stanza_(std::move(stanza)),
        label_(std::move(label)),
        manifest_(std::move(manifest)),
        files_(manifest_.section("target:file")),
        codec_(codec_of(manifest_)),
        passphrase_(manifest_.inner_passphrase()) {
    const PgBackRestInfo::Section& backup = manifest_.section("backup");
    const auto raw = backup.find("backup-bundle-raw");
    has_raw_bundles_ = raw != backup.end() && raw->second == "true";
    const std::string references = manifest_.text("backup", "backup-reference");
    for (const auto part : std::views::split(references, ','))
      references_.emplace_back(part.begin(), part.end());
  }

  void expect(const std::vector<std::string>& names) const override {
    if (!store_->is_remote()) return;
    for (const std::string& name : names | std::views::take(kMaxPrefetchedFiles)) {
      const std::optional<ManifestFile> file = listed(name);
      if (file && file->size > 0 && file->stored_size <= kMaxPrefetchedBytes)
        store_->prefetch(key_of(*file), {file->offset, file->stored_size});
    }
  }

  std::vector<std::string> names() const override {
    std::vector<std::string> all;
    for (const auto& [target, line] : files_) {
      std::string_view name = target;
      consume(name, kDataTarget);
      if (!name.starts_with("pg_wal/")) all.emplace_back(name);
    }
    return all;
  }

  std::vector<BackupPiece> pieces() const override {
    std::vector<BackupPiece> all;
    for (const std::string& name : names()) {
      const std::optional<ManifestFile> file = listed(name);
      if (!file || file->size == 0) continue;
      all.push_back(
          {fmt::format("{} {} {}", store_->path(key_of(*file)), file->offset, file->checksum),
           [this, name, file = *file](const BackupPiece::Visitor& visit) {
             // Reading by the map passes over what later backups have replaced.
             if (file.map_size != 0) read_through(*stored_bytes(file));
             visit({name, check_content(content_of(file), file.size)});
           },
           [this, key = key_of(*file),
            first = ByteRange{file->offset, std::min(file->stored_size, BackupPiece::kAnnouncedBytes)}] {
             store_->prefetch(key, first);
           }});
    }
    return all;
  }

 private:
  std::optional<BackupFile> locate(const std::string& name) const override {
    const std::optional<ManifestFile> file = listed(name);
    if (!file) return std::nullopt;
    return unpacked_file(fmt::format("{}/{}", path(), file->target), file->size,
                         [this, file = *file] { return content_of(file); });
  }

  Error damaged(const std::string& target, std::string_view cause) const {
    return Error(fmt::format("{} of the backup \"{}\" is damaged: {}", target, path(), cause),
                 kUseSoundBackup);
  }

  std::optional<ManifestFile> listed(const std::string& name) const {
    const auto found = files_.find(name.starts_with("pg_tblspc/") ? name : std::string(kDataTarget) + name);
    if (found == files_.end()) return std::nullopt;
    try {
      const nlohmann::json line = nlohmann::json::parse(found->second);
      const auto number = [&](const char* key, std::uint64_t absent) {
        return line.contains(key) ? whole_number<std::uint64_t>(line.at(key)) : absent;
      };
      const auto size = whole_number<std::uint64_t>(line.at("size"));
      return ManifestFile{.target = found->first,
                          .holder = line.value("reference", label_),
                          .size = size,
                          .stored_size = number("repo-size", size),
                          .checksum = size == 0 ? "" : line.at("checksum").get<std::string>(),
                          .stored_checksum = line.value("rck", ""),
                          .bundle = number("bni", 0),
                          .offset = number("bno", 0),
                          .block_size = number("bi", 0) * kBlockSize,
                          .block_checksum_size = number("bic", kDefaultBlockChecksumSize),
                          .map_size = number("bim", 0)};
    } catch (const nlohmann::json::exception& error) {
      throw damaged(found->first, error.what());
    } catch (const Error& error) {
      throw damaged(found->first, error.cause());
    }
  }

  std::string key_of(const ManifestFile& file, const std::string& holder, std::uint64_t bundle) const {
    if (bundle != 0) return fmt::format("{}{}/bundle/{}", stanza_, holder, bundle);
    return fmt::format("{}{}/{}{}", stanza_, holder, file.target,
                       file.map_size != 0 ? ".pgbi" : codec_.suffix);
  }
  std::string key_of(const ManifestFile& file) const { return key_of(file, file.holder, file.bundle); }

  std::string key_of(const ManifestFile& file, const SuperBlock& home) const {
    if (home.reference >= references_.size())
      throw damaged(file.target, "its block map names a backup that the manifest does not");
    return key_of(file, references_[home.reference], home.bundle);
  }

  StreamPtr stored_bytes(const ManifestFile& file) const {
    // All of a file of its own, so that nothing can hide behind its end.
    const ByteRange range = file.bundle != 0 ? ByteRange{file.offset, file.stored_size} : ByteRange{};
    StreamPtr stored = store_->open(key_of(file), range);
    if (file.stored_checksum.empty()) return stored;
    return check_digest(std::move(stored), "SHA1", file.stored_checksum);
  }

  StreamPtr decrypted(StreamPtr stored, bool is_raw) const {
    if (passphrase_.empty()) return stored;
    return decrypt_aes_cbc(std::move(stored), passphrase_,
                           is_raw ? SaltHeader::kAbsent : SaltHeader::kPresent);
  }

  StreamPtr unpacked(StreamPtr stored, bool is_raw) const {
    stored = decrypted(std::move(stored), is_raw);
    if (codec_.name.empty()) return stored;
    return inflate_as(std::move(stored), is_raw ? codec_.raw_name : codec_.name);
  }

  BlockMap map_of(const ManifestFile& file) const {
    if (file.map_size > file.stored_size) throw damaged(file.target, "its block map is larger than it");
    const ByteRange range{file.offset + file.stored_size - file.map_size, file.map_size};
    const std::string bytes = read_all(*decrypted(store_->open(key_of(file), range), true), kMaxBlockMapSize);
    try {
      return parse_block_map(to_bytes(bytes), file.block_size, file.block_checksum_size, file.size);
    } catch (const Error& error) {
      throw damaged(file.target, error.cause());
    }
  }

  StreamPtr mapped_content(const ManifestFile& file) const {
    return read_mapped_file(store_->path(key_of(file)), map_of(file), file.size,
                            {.open =
                                 [this, file](const SuperBlock& home) {
                                   return unpacked(store_->open(key_of(file, home), {home.offset, home.size}),
                                                   true);
                                 },
                             .prefetch =
                                 [this, file](const SuperBlock& home) {
                                   store_->prefetch(key_of(file, home), {home.offset, home.size});
                                 }});
  }

  StreamPtr content_of(const ManifestFile& file) const {
    return check_digest(file.map_size != 0
                            ? mapped_content(file)
                            : unpacked(stored_bytes(file), file.bundle != 0 && has_raw_bundles_),
                        "SHA1", file.checksum);
  }

  Store store_;
  std::string stanza_, label_;
  PgBackRestInfo manifest_;
  const PgBackRestInfo::Section& files_;
  const PgBackRestCodec& codec_;
  std::string passphrase_;
  bool has_raw_bundles_ = false;
  std::vector<std::string> references_;
};

}  // namespace

std::shared_ptr<const Backup> open_pgbackrest_backup(Store store, std::string stanza, std::string label,
                                                     PgBackRestInfo manifest) {
  return std::make_shared<PgBackRestBackup>(std::move(store), std::move(stanza), std::move(label),
                                            std::move(manifest));
}

}  // namespace walsift
