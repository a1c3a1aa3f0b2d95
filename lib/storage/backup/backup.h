// The files of a data directory as a backup holds them, whatever tool wrote it and wherever it lies.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "storage/io/stream.h"

namespace walsift {

inline constexpr const char* kUseSoundBackup = "Use a sound copy of the backup, or another backup.";

// A file as a restore would write it. Copies share what has been unpacked, and last as long as the backup.
class BackupFile {
 public:
  // Fills all of `into`, which lies within the file. Any thread may call it.
  using Reader = std::function<void(std::uint64_t offset, std::span<std::uint8_t> into)>;

  BackupFile(std::string path, std::uint64_t size, Reader reader)
      : path_(std::move(path)), size_(size), reader_(std::move(reader)) {}

  const std::string& path() const { return path_; }
  std::uint64_t size() const { return size_; }
  // Fills `into` unless the file ends first, and returns the count. The first read of a packed file unpacks
  // it and verifies its checksums.
  std::size_t read_at(std::uint64_t offset, std::span<std::uint8_t> into) const;
  // The whole content, held against `crc`.
  StreamPtr stream() const;
  // For the CRC-32C of its whole content.
  void check(std::uint32_t actual_crc) const;

  // What backup_manifest says. `read_at` leaves it to the caller, who can sum it up while reading.
  std::optional<std::uint32_t> crc;

 private:
  std::string path_;
  std::uint64_t size_;
  Reader reader_;
};

// What a backup stores of one file: all of it, or the pages that changed since the backup before.
struct StoredContent {
  std::string name;
  StreamPtr bytes;                                   // its checksums are verified at its end
  std::optional<std::vector<std::uint32_t>> blocks;  // of those pages, counted from the start of the file
};

// A part of a backup that can be checked by itself, such as a file or a tar file.
struct BackupPiece {
  using Visitor = std::function<void(StoredContent)>;  // must read the bytes to their end
  static constexpr std::uint64_t kAnnouncedBytes = std::uint64_t{4} << 20;

  std::string identity;                      // the same in all backups that share the piece
  std::function<void(const Visitor&)> read;  // throws if anything is damaged or missing
  std::function<void()> announce;            // if set, it has a remote store begin to fetch the first bytes
};

// Names are relative, as in "base/5/1259". Any thread may call any member.
class Backup {
 public:
  Backup(const Backup&) = delete;
  Backup& operator=(const Backup&) = delete;
  virtual ~Backup() = default;

  const std::string& path() const { return path_; }
  // Where its own WAL would be. Empty if it can have none.
  virtual std::string wal_path() const { return {}; }
  // Whether it fills its incremental files from the backups before it.
  virtual bool has_parent() const { return false; }

  // Throws if the backup lists the file, and it is missing or of another size.
  std::optional<BackupFile> find(const std::string& name) const;
  BackupFile open(const std::string& name) const;
  std::string read(const std::string& name) const;  // for small files
  // For configuration files, which people and `pg_basebackup -R` change after the manifest is written.
  virtual std::optional<std::string> read_editable(const std::string& name) const;
  // Tells which relations will be read, each by the name of its first file, so that one pass over a
  // compressed tar file gets them all.
  virtual void expect(const std::vector<std::string>& /*names*/) const {}

  // All files outside pg_wal.
  virtual std::vector<std::string> names() const = 0;
  // The files directly in a folder, in order.
  std::vector<std::string> names_in(const std::string& folder) const;
  // All that a restore needs, with what earlier backups hold of it. They last as long as the backup.
  virtual std::vector<BackupPiece> pieces() const = 0;

  // Calls `parse` with the content of a small file, and names the file in its errors.
  decltype(auto) parse(const std::string& name, auto&& parse) const {
    try {
      return parse(read(name));
    } catch (Error& error) {
      error.locate('"' + path_ + '/' + name + '"');
      throw;
    }
  }

 protected:
  explicit Backup(std::string path);

 private:
  virtual std::optional<BackupFile> locate(const std::string& name) const = 0;

  std::string path_;
  mutable std::mutex mutex_;
  mutable std::list<std::pair<std::string, BackupFile>> recent_;  // the latest first
};

}  // namespace walsift
