#include "redo/backup/relation_files.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/crc32c.h"
#include "pg/page/page_checksum.h"

namespace walsift {
namespace {

constexpr Oid kDefaultTablespace{1663};
constexpr std::size_t kReadSize = 32 * kBlockSize;

// A relation is cut into files of 1 GB: N, N.1, N.2 and so on.
std::string part_name(const BaseBackup& backup, const RelFile& relation, std::uint32_t part) {
  return fmt::format("{}{}{}", database_folder(backup, relation.tablespace, relation.database),
                     raw(relation.number), part == 0 ? "" : fmt::format(".{}", part));
}

}  // namespace

std::string database_folder(const BaseBackup& backup, Oid tablespace, Oid database) {
  if (database == Oid{}) return "global/";
  if (tablespace == kDefaultTablespace) return fmt::format("base/{}/", raw(database));
  return fmt::format("pg_tblspc/{}/PG_{}_{}/{}/", raw(tablespace), backup.major().number,
                     backup.control().catalog_version, raw(database));
}

std::optional<DiskPage> StoredPage::checked() const {
  const DiskPage page(bytes_);
  if (!page.is_heap()) {
    if (std::ranges::all_of(bytes_, [](std::uint8_t byte) { return byte == 0; })) return std::nullopt;
    fail("is not a heap page");
  }
  // pg_basebackup has checked the pages of a file whose own checksum is known.
  if (backup_.control().has_page_checksums && !file_.crc &&
      load<std::uint16_t>(&bytes_[8]) != page_checksum(bytes_, block_)) {
    fail("has a wrong checksum");
  }
  if (changed() > backup_.end() + kLongPageHeaderSize) {
    fail(fmt::format("was changed at {}, after the backup's end at {}", changed().text(),
                     backup_.end().text()));
  }
  return page;
}

void StoredPage::fail(std::string_view cause) const {
  throw Error(fmt::format("\"{}\"", file_.path()), fmt::format("block {} {}", block_, cause),
              "Use a sound copy of the backup, on which no server has been started.");
}

void for_each_stored_page(const BaseBackup& backup, const RelFile& relation, const StoredPageVisitor& visit) {
  Buffer buffer;
  const std::span<std::uint8_t> room(buffer.prepare(kReadSize), kReadSize);
  std::optional<BackupFile> file = backup.files().open(part_name(backup, relation, 0));
  for (std::uint32_t part = 0; file; file = backup.files().find(part_name(backup, relation, ++part))) {
    std::uint32_t block = part * backup.control().blocks_per_file;
    std::uint32_t crc = 0;
    for (std::uint64_t offset = 0; offset < file->size(); offset += kReadSize) {
      const Bytes bytes = room.first(file->read_at(offset, room));
      if (file->crc) crc = extend_crc32c(crc, bytes);
      // Part of a page is one that was being added, and the WAL has it.
      for (std::size_t at = 0; at + kBlockSize <= bytes.size(); at += kBlockSize) {
        visit({backup, *file, block++, bytes.subspan(at, kBlockSize)});
      }
    }
    file->check(crc);
  }
}

void visit_stored_page(const BaseBackup& backup, const RelFile& relation, std::uint32_t block,
                       const StoredPageVisitor& visit) {
  const std::uint32_t per_file = backup.control().blocks_per_file;
  const std::optional<BackupFile> file = backup.files().find(part_name(backup, relation, block / per_file));
  std::array<std::uint8_t, kBlockSize> bytes{};
  if (file && file->read_at(std::uint64_t{block % per_file} * kBlockSize, bytes) == kBlockSize) {
    visit({backup, *file, block, bytes});
  }
}

bool has_relation(const BaseBackup& backup, const RelFile& relation) {
  return backup.files().find(part_name(backup, relation, 0)).has_value();
}

}  // namespace walsift
