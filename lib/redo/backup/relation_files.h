// A relation as a backup stores it, in files of 1 GB, and the checks on what is read from those.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/arena.h"
#include "pg/page/disk_page.h"
#include "pg/page/sequence.h"
#include "redo/backup/base_backup.h"

namespace walsift {

// The folder of a database's files in a tablespace, with its final slash.
std::string database_folder(const BaseBackup& backup, Oid tablespace, Oid database);
// The parts of a relation are N, N.1, N.2 and so on.
std::string part_name(const BaseBackup& backup, const RelFile& relation, std::uint32_t part);

// Consecutive blocks of a relation, which lie in one part. The backup may have only the first few, or none.
struct BlockRange {
  static constexpr std::uint32_t kMaxBlocks = 128;

  std::uint32_t first = 0, count = 0;
  std::optional<BackupFile> part;
  std::uint64_t offset = 0;  // in the part
  std::string damage;        // in a salvage: why it has no part

  std::uint32_t end() const { return first + count; }
  // The whole pages that the backup has.
  Bytes read(Arena& room) const;
};

// A heap page as the backup has it. It may be torn if the WAL has an image of it, so it is checked only on
// use.
class StoredPage {
 public:
  StoredPage(const BaseBackup& backup, const BackupFile& file, std::uint32_t block, Bytes bytes)
      : backup_(backup), file_(file), block_(block), bytes_(bytes) {}

  // The end of the last record that it reflects. The upper half is stored first.
  Lsn changed() const { return {std::rotl(load<std::uint64_t>(bytes_.data()), 32)}; }
  // Whether it reflects WAL from beyond the backup's end.
  bool is_newer() const;
  bool is_blank() const;
  // What keeps it from being read as a heap page, as "has a wrong checksum"; or null.
  const char* flaw() const;
  // Nothing for a page that was never used. Throws if it is damaged.
  std::optional<DiskPage> checked() const;
  // For the page of a sequence. Throws if it is damaged.
  SequenceState sequence() const;

 private:
  bool has_wrong_checksum() const;
  void check_age() const;
  [[noreturn]] void fail(std::string_view cause) const;

  const BaseBackup& backup_;
  const BackupFile& file_;
  std::uint32_t block_;
  Bytes bytes_;
};

// Cuts a relation into ranges. It keeps the part of the last one open.
class RangeCutter {
 public:
  // With `is_stored` false, the backup's files are no longer the relation's, and no range has a part.
  RangeCutter(const BaseBackup& backup, const RelFile& relation, bool is_stored = true)
      : backup_(&backup), relation_(relation), is_stored_(is_stored) {}

  // As many blocks from `first` on as a range can have, but none from `end` on.
  BlockRange cut(std::uint32_t first, std::uint32_t end);

 private:
  void open(std::uint32_t part_number);

  const BaseBackup* backup_;
  RelFile relation_;
  bool is_stored_;
  std::optional<std::uint32_t> part_number_;
  std::optional<BackupFile> part_;
  std::string damage_;
};

// Throws if the backup lacks the relation. A salvage notes that.
std::uint32_t stored_block_count(const BaseBackup& backup, const RelFile& relation);
bool has_relation(const BaseBackup& backup, const RelFile& relation);
// As Backup::expect.
void expect_relations(const BaseBackup& backup, std::span<const RelFile> relations);

// Holds parts against the checksums in the backup's manifest, with the bytes that are read anyway.
class PartCheck {
 public:
  // Ranges come in order, with what `BlockRange::read` gave. A part is checked by its last range.
  void take(const BlockRange& range, Bytes stored);
  // Reads the rest of the current part, so that all that was taken is known to be sound.
  void settle();

 private:
  void read_up_to(std::uint64_t offset);

  std::optional<BackupFile> part_;
  bool is_settled_ = true;
  std::uint64_t offset_ = 0;
  std::uint32_t crc_ = 0;
};

}  // namespace walsift
