#include "redo/backup/relation_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/crc32c.h"
#include "pg/page/page_checksum.h"

namespace walsift {
namespace {

constexpr Oid kDefaultTablespace{1663};

}  // namespace

std::string database_folder(const BaseBackup& backup, Oid tablespace, Oid database) {
  if (database == Oid{}) return "global/";
  if (tablespace == kDefaultTablespace) return fmt::format("base/{}/", raw(database));
  return fmt::format("pg_tblspc/{}/PG_{}_{}/{}/", raw(tablespace), backup.major().number,
                     backup.control().catalog_version, raw(database));
}

std::string part_name(const BaseBackup& backup, const RelFile& relation, std::uint32_t part) {
  return fmt::format("{}{}{}", database_folder(backup, relation.tablespace, relation.database),
                     raw(relation.number), part == 0 ? "" : fmt::format(".{}", part));
}

// Part of a page is one that was being added, and the WAL has it.
Bytes BlockRange::read(Arena& room) const {
  if (!part || offset >= part->size()) return {};
  const std::size_t size = std::min<std::uint64_t>(count, (part->size() - offset) / kBlockSize) * kBlockSize;
  const std::span<std::uint8_t> bytes(room.allocate(size), size);
  return bytes.first(part->read_at(offset, bytes));
}

std::optional<DiskPage> StoredPage::checked() const {
  const DiskPage page(bytes_);
  if (!page.is_heap()) {
    if (std::ranges::all_of(bytes_, [](std::uint8_t byte) { return byte == 0; })) return std::nullopt;
    fail("is not a heap page");
  }
  check_content();
  return page;
}

SequenceState StoredPage::sequence() const {
  const auto state = bytes_.size() == kBlockSize ? parse_sequence_page(bytes_) : std::nullopt;
  if (!state) fail("is not the page of a sequence");
  check_content();
  return *state;
}

void StoredPage::check_content() const {
  // pg_basebackup has checked the pages of a file whose own checksum is known.
  if (backup_.control().has_page_checksums && !file_.crc &&
      load<std::uint16_t>(&bytes_[8]) != page_checksum(bytes_, block_)) {
    fail("has a wrong checksum");
  }
  if (changed() > backup_.end() && changed() - backup_.end() > kLongPageHeaderSize) {
    fail(fmt::format("was changed at {}, after the backup's end at {}", changed().text(),
                     backup_.end().text()));
  }
}

void StoredPage::fail(std::string_view cause) const {
  throw Error(fmt::format("\"{}\"", file_.path()), fmt::format("block {} {}", block_, cause),
              "Use a sound copy of the backup, on which no server has been started.");
}

BlockRange RangeCutter::cut(std::uint32_t first, std::uint32_t end) {
  const std::uint32_t per_part = backup_->control().blocks_per_file;
  if (is_stored_ && part_number_ != first / per_part) {
    part_ = backup_->files().find(part_name(*backup_, relation_, first / per_part));
    part_number_ = first / per_part;
  }
  return {.first = first,
          .count = std::min({end - first, BlockRange::kMaxBlocks, per_part - first % per_part}),
          .part = part_,
          .offset = std::uint64_t{first % per_part} * kBlockSize};
}

// A relation that was cut short keeps its further parts, empty.
std::uint32_t stored_block_count(const BaseBackup& backup, const RelFile& relation) {
  std::uint32_t count = 0;
  std::optional<BackupFile> file = backup.files().open(part_name(backup, relation, 0));
  for (std::uint32_t part = 0; file; file = backup.files().find(part_name(backup, relation, ++part))) {
    if (const auto blocks = static_cast<std::uint32_t>(file->size() / kBlockSize); blocks > 0)
      count = part * backup.control().blocks_per_file + blocks;
  }
  return count;
}

bool has_relation(const BaseBackup& backup, const RelFile& relation) {
  return backup.files().find(part_name(backup, relation, 0)).has_value();
}

void expect_relations(const BaseBackup& backup, std::span<const RelFile> relations) {
  std::vector<std::string> names;
  for (const RelFile& relation : relations) names.push_back(part_name(backup, relation, 0));
  backup.files().expect(names);
}

void PartCheck::take(const BlockRange& range, Bytes stored) {
  if (!range.part || !range.part->crc) return;
  if (!part_ || range.offset == 0) {
    part_ = range.part;
    is_settled_ = false;
    offset_ = crc_ = 0;
  }
  if (is_settled_) return;
  read_up_to(std::min(range.offset, part_->size()));  // reading may have begun in the middle
  crc_ = extend_crc32c(crc_, stored);
  offset_ += stored.size();
  if (part_->size() - offset_ < kBlockSize) settle();
}

void PartCheck::settle() {
  if (is_settled_) return;
  read_up_to(part_->size());
  part_->check(crc_);
  is_settled_ = true;
}

void PartCheck::read_up_to(std::uint64_t offset) {
  Buffer buffer;
  while (offset_ < offset) {
    const std::size_t size = std::min<std::uint64_t>(offset - offset_, BlockRange::kMaxBlocks * kBlockSize);
    const std::span<std::uint8_t> bytes(buffer.prepare(size), size);
    crc_ = extend_crc32c(crc_, bytes.first(part_->read_at(offset_, bytes)));
    offset_ += size;
  }
}

}  // namespace walsift
