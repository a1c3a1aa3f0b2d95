#include "storage/backup/backup.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "storage/backup/file_content.h"
#include "storage/io/object_store.h"

namespace walsift {
namespace {

constexpr std::size_t kMaxSmallFile = std::size_t{1} << 30;
// What has been unpacked of the latest files is kept, as a catalog is read more than once.
constexpr std::size_t kRecentFiles = 32;
constexpr std::uint64_t kRecentBytes = std::uint64_t{2} << 30;

class BackupFileStream final : public ByteStream {
 public:
  explicit BackupFileStream(BackupFile file) : ByteStream(file.path()), file_(std::move(file)) {}

  std::size_t read(std::span<std::uint8_t> into) override {
    const std::size_t count = file_.read_at(position_, into);
    position_ += count;
    return count;
  }

 private:
  BackupFile file_;
  std::uint64_t position_ = 0;
};

std::string read_small(const BackupFile& file) {
  if (file.size() > kMaxSmallFile)
    throw Error(fmt::format("\"{}\" is too large for its kind", file.path()), kUseSoundBackup);
  return read_all(*file.stream(), kMaxSmallFile);
}

}  // namespace

std::size_t BackupFile::read_at(std::uint64_t offset, std::span<std::uint8_t> into) const {
  if (offset >= size_ || into.empty()) return 0;
  into = into.first(std::min<std::uint64_t>(into.size(), size_ - offset));
  reader_(offset, into);
  return into.size();
}

StreamPtr BackupFile::stream() const {
  return check_content(std::make_unique<BackupFileStream>(*this), size_, crc);
}

void BackupFile::check(std::uint32_t actual_crc) const {
  if (crc && crc != actual_crc) throw wrong_crc_error(path_);
}

Backup::Backup(std::string path) : path_(std::move(path)) {
  while (path_.size() > 1 && path_.ends_with('/')) path_.pop_back();
}

std::optional<BackupFile> Backup::find(const std::string& name) const {
  const auto recall = [&]() -> std::optional<BackupFile> {
    const auto known = std::ranges::find(recent_, name, &decltype(recent_)::value_type::first);
    if (known == recent_.end()) return std::nullopt;
    recent_.splice(recent_.begin(), recent_, known);
    return known->second;
  };
  std::unique_lock lock(mutex_);
  if (std::optional<BackupFile> known = recall()) return known;
  lock.unlock();
  std::optional<BackupFile> file = locate(name);
  if (!file) return std::nullopt;
  lock.lock();
  if (std::optional<BackupFile> known = recall()) return known;
  recent_.emplace_front(name, *file);
  std::uint64_t bytes = 0;
  for (const auto& [kept_name, kept] : recent_) bytes += kept.size();
  while (recent_.size() > 1 && (recent_.size() > kRecentFiles || bytes > kRecentBytes)) {
    bytes -= recent_.back().second.size();
    recent_.pop_back();
  }
  return file;
}

BackupFile Backup::open(const std::string& name) const {
  if (std::optional<BackupFile> file = find(name)) return std::move(*file);
  throw MissingFileError(
      fmt::format("the backup \"{}\" lacks {}", path_, name),
      name.starts_with("pg_tblspc/")
          ? "Point the link in pg_tblspc at the tablespace's copy, or put its tar file beside base.tar."
          : kUseSoundBackup);
}

std::string Backup::read(const std::string& name) const { return read_small(open(name)); }

std::optional<std::string> Backup::read_editable(const std::string& name) const {
  const std::optional<BackupFile> file = find(name);
  return file ? std::optional(read_small(*file)) : std::nullopt;
}

std::vector<std::string> Backup::names_in(const std::string& folder) const {
  namespace fs = std::filesystem;
  std::vector<std::string> found;
  const fs::path parent = (fs::path(folder) / "name").lexically_normal().parent_path();
  for (const fs::path name : names()) {
    if (name.parent_path() == parent) found.push_back(name.filename());
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace walsift
