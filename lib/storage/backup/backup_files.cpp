#include "storage/backup/backup_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/crc32c.h"
#include "base/json_depth.h"
#include "base/json_number.h"
#include "storage/io/tar.h"

namespace walsift {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kControlFile = "global/pg_control";
constexpr const char* kUseGoodCopy = "Use a sound copy of the backup; pg_verifybackup checks all of it.";
constexpr std::size_t kMaxSmallFile = std::size_t{1} << 30;

bool is_needed(std::string_view member) {
  return !member.starts_with("pg_wal/") && !member.ends_with("_fsm") && !member.ends_with("_vm");
}

// The manifest spells the bytes in memory order.
std::optional<std::uint32_t> crc_of(const nlohmann::json& entry) {
  if (entry.value("Checksum-Algorithm", "") != "CRC32C") return std::nullopt;
  const auto& hex = entry.at("Checksum").get_ref<const std::string&>();
  std::uint32_t crc = 0;
  std::from_chars(hex.data(), hex.data() + hex.size(), crc, 16);
  return __builtin_bswap32(crc);
}

}  // namespace

std::size_t BackupFile::read_at(std::uint64_t offset, std::span<std::uint8_t> into) const {
  if (offset >= extent.size) return 0;
  into = into.first(std::min<std::uint64_t>(into.size(), extent.size - offset));
  extent.file->read_exactly(extent.offset + offset, into);
  return into.size();
}

void BackupFile::check(std::uint32_t actual_crc) const {
  if (!crc || crc == actual_crc) return;
  throw Error(fmt::format("\"{}\" does not have the checksum that backup_manifest gives", extent.path),
              kUseGoodCopy);
}

BackupFiles::BackupFiles(const std::string& path) : path_(path) {
  while (path_.size() > 1 && path_.ends_with('/')) path_.pop_back();
  wal_path_ = path_;
  fs::path folder = path_;
  if (!fs::is_directory(folder)) {
    File::open(path_);  // for its error
    folder = fs::absolute(folder).parent_path();
    if (fs::path(path_).filename().string().starts_with("base.")) {
      add_tar_files(folder);
    } else {
      folder.clear();
      if (is_tar_file(path_)) add_tar_file(path_, "");
      strip_top_folder();
    }
  } else if (!fs::exists(folder / kControlFile)) {
    add_tar_files(folder);
  }
  if (!find_extent(std::string(kControlFile))) {
    throw Error(
        fmt::format("\"{}\" is not a base backup: it has neither {} nor base.tar", path_, kControlFile),
        "Name the folder that pg_basebackup wrote. A backup tool's own repository must be restored first.");
  }
  if (!folder.empty() && fs::exists(folder / "backup_manifest")) {
    read_manifest(read_file(folder / "backup_manifest"));
  } else if (find_extent("backup_manifest")) {
    read_manifest(read("backup_manifest"));
  }
}

// base.tar, pg_wal.tar, and OID.tar for each tablespace.
void BackupFiles::add_tar_files(const std::string& folder) {
  std::map<std::string, std::string> tar_files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (has_tar_name(name)) tar_files.emplace(name.substr(0, name.find('.')), entry.path());
  }
  if (!tar_files.contains("base")) return;
  wal_path_ = tar_files.at(tar_files.contains("pg_wal") ? "pg_wal" : "base");
  for (const auto& [stem, path] : tar_files) {
    if (stem == "base") add_tar_file(path, "");
    if (std::ranges::all_of(stem, is_digit)) add_tar_file(path, "pg_tblspc/" + stem + "/");
  }
}

void BackupFiles::add_tar_file(const std::string& path, const std::string& prefix) {
  TarReader tar(path);
  while (const std::optional<TarMember> member = tar.next()) {
    if (is_needed(member->name)) members_[prefix + member->name] = tar.extent();
  }
}

void BackupFiles::strip_top_folder() {
  const auto control =
      std::ranges::find_if(members_, [](const auto& member) { return member.first.ends_with(kControlFile); });
  if (control == members_.end()) return;
  const std::string top = control->first.substr(0, control->first.size() - kControlFile.size());
  for (auto& [name, extent] : std::exchange(members_, {})) {
    if (name.starts_with(top)) members_[name.substr(top.size())] = std::move(extent);
  }
}

void BackupFiles::read_manifest(std::string_view text) {
  // A server that was started on the backup has made the manifest stale, and has removed the label.
  if (!find_extent("backup_label")) return;
  const auto damaged = [&](std::string_view cause) {
    return Error(fmt::format("the backup_manifest of \"{}\" is damaged: {}", path_, cause), kUseGoodCopy);
  };
  try {
    const nlohmann::json manifest = nlohmann::json::parse(shallow_json(text));
    for (const nlohmann::json& entry : manifest.at("Files")) {
      if (!entry.contains("Path")) continue;
      manifest_[entry.at("Path")] = {whole_number<std::uint64_t>(entry.at("Size")), crc_of(entry)};
    }
  } catch (const nlohmann::json::exception& error) {
    throw damaged(error.what());
  } catch (const Error& error) {
    throw damaged(error.cause());
  }
  manifest_.erase("backup_label");  // people edit it, or carry it over by other means
}

std::optional<FileExtent> BackupFiles::find_extent(const std::string& name) const {
  if (!members_.empty()) {
    const auto member = members_.find(name);
    return member == members_.end() ? std::nullopt : std::optional(member->second);
  }
  const std::string path = path_ + '/' + name;
  if (!fs::exists(path)) return std::nullopt;
  const auto file = std::make_shared<File>(File::open(path));
  return FileExtent{path, file, 0, file->size()};
}

std::optional<BackupFile> BackupFiles::find(const std::string& name) const {
  const std::optional<FileExtent> extent = find_extent(name);
  const auto listed = manifest_.find(name);
  if (listed == manifest_.end()) return extent ? std::optional(BackupFile{*extent}) : std::nullopt;
  if (!extent)
    throw Error(fmt::format("the backup \"{}\" lacks {}, which its manifest lists", path_, name),
                kUseGoodCopy);
  if (extent->size != listed->second.size) {
    throw Error(fmt::format("\"{}\" has {} bytes, and backup_manifest says {}", extent->path, extent->size,
                            listed->second.size),
                kUseGoodCopy);
  }
  return BackupFile{*extent, listed->second.crc};
}

BackupFile BackupFiles::open(const std::string& name) const {
  if (std::optional<BackupFile> file = find(name)) return std::move(*file);
  throw Error(
      fmt::format("the backup \"{}\" lacks {}", path_, name),
      name.starts_with("pg_tblspc/")
          ? "Point the link in pg_tblspc at the tablespace's copy, or put its tar file beside base.tar."
          : kUseGoodCopy);
}

std::optional<std::string> BackupFiles::read_editable(const std::string& name) const {
  const std::optional<FileExtent> extent = find_extent(name);
  return extent ? std::optional(read(BackupFile{*extent})) : std::nullopt;
}

std::vector<std::string> BackupFiles::names_in(const std::string& folder) const {
  std::vector<std::string> names;
  const fs::path parent = (fs::path(folder) / "name").lexically_normal().parent_path();
  for (const auto& [name, extent] : members_) {
    if (fs::path(name).parent_path() == parent) names.push_back(fs::path(name).filename());
  }
  if (members_.empty() && fs::is_directory(path_ / parent)) {
    for (const auto& entry : fs::directory_iterator(path_ / parent)) {
      if (!entry.is_directory()) names.push_back(entry.path().filename());
    }
  }
  std::ranges::sort(names);
  return names;
}

std::string BackupFiles::read(const std::string& name) const { return read(open(name)); }

std::string BackupFiles::read(const BackupFile& file) {
  if (file.extent.size > kMaxSmallFile)
    throw Error(fmt::format("\"{}\" is too large for its kind", file.extent.path), kUseGoodCopy);
  std::string content(file.extent.size, '\0');
  file.read_at(0, {reinterpret_cast<std::uint8_t*>(content.data()), content.size()});
  file.check(crc32c(to_bytes(content)));
  return content;
}

}  // namespace walsift
