#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "storage/io/input.h"

namespace walsift {

// A file of a backup, as stored.
struct BackupFile {
  FileExtent extent;                 // open, and with its size
  std::optional<std::uint32_t> crc;  // what backup_manifest says

  std::size_t read_at(std::uint64_t offset, std::span<std::uint8_t> into) const;
  // For the CRC-32C of its whole content.
  void check(std::uint32_t actual_crc) const;
};

// The files of a data directory: a folder, pg_basebackup's tar files, or one tar file of it all. Names are
// relative, as in "base/5/1259". Compressed tar files are inflated into $TMPDIR.
class BackupFiles {
 public:
  explicit BackupFiles(const std::string& path);

  const std::string& path() const { return path_; }
  // Where its own WAL would be.
  const std::string& wal_path() const { return wal_path_; }

  // Throws if backup_manifest lists the file and it is missing or of another size.
  std::optional<BackupFile> find(const std::string& name) const;
  BackupFile open(const std::string& name) const;
  std::string read(const std::string& name) const;  // for small files
  // For configuration files, which people and `pg_basebackup -R` change after the manifest is written.
  std::optional<std::string> read_editable(const std::string& name) const;
  // The files directly in a folder, in order.
  std::vector<std::string> names_in(const std::string& folder) const;

  // Calls `parse` with the content of a small file, and names the file in its errors.
  decltype(auto) parse(const std::string& name, auto&& parse) const {
    try {
      return parse(read(name));
    } catch (Error& error) {
      error.locate('"' + path_ + '/' + name + '"');
      throw;
    }
  }

 private:
  struct Listed {
    std::uint64_t size = 0;
    std::optional<std::uint32_t> crc;
  };

  void add_tar_files(const std::string& folder);
  void add_tar_file(const std::string& path, const std::string& prefix);
  void strip_top_folder();
  void read_manifest(std::string_view text);
  static std::string read(const BackupFile& file);
  std::optional<FileExtent> find_extent(const std::string& name) const;

  std::string path_, wal_path_;
  std::map<std::string, FileExtent> members_;  // empty for a folder
  std::unordered_map<std::string, Listed> manifest_;
};

}  // namespace walsift
