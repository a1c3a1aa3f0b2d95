#include "redo/backup/relation_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/crc32c.h"
#include "pg/page/page_checksum.h"
#include "storage/backup/file_content.h"

namespace walsift {
namespace {

constexpr Oid kDefaultTablespace{1663};

// Even a damaged one.
bool has_part(const BaseBackup& backup, const RelFile& relation, std::uint32_t part) {
  bool is_there = false;
  return damage_from(
             [&] { is_there = backup.files().find(part_name(backup, relation, part)).has_value(); }) ||
         is_there;
}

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
  if (const auto failure = damage_from([&] { part->read_at(offset, bytes); })) throw DamageError(*failure);
  return bytes;
}

bool StoredPage::is_newer() const {
  return changed() > backup_.end() && changed() - backup_.end() > kLongPageHeaderSize;
}

bool StoredPage::is_blank() const {
  return std::ranges::all_of(bytes_, [](std::uint8_t byte) { return byte == 0; });
}

// pg_basebackup has checked the pages of a file whose own checksum is known.
bool StoredPage::has_wrong_checksum() const {
  return backup_.control().has_page_checksums && !file_.crc &&
         load<std::uint16_t>(&bytes_[8]) != page_checksum(bytes_, block_);
}

const char* StoredPage::flaw() const {
  const DiskPage page(bytes_);
  if (!page.is_heap()) return "is not a heap page";
  if (has_wrong_checksum()) return "has a wrong checksum";
  const bool is_vouched_for =
      (backup_.control().has_page_checksums || file_.crc) && backup_.losses() == nullptr;
  if (!is_vouched_for && !page.is_well_formed()) return "is malformed";
  return nullptr;
}

std::optional<DiskPage> StoredPage::checked() const {
  if (const char* const cause = flaw()) {
    if (is_blank()) return std::nullopt;
    fail(cause);
  }
  check_age();
  return DiskPage(bytes_);
}

SequenceState StoredPage::sequence() const {
  const auto state = bytes_.size() == kBlockSize ? parse_sequence_page(bytes_) : std::nullopt;
  if (!state) fail("is not the page of a sequence");
  if (has_wrong_checksum()) fail("has a wrong checksum");
  // In a salvage, a later value still keeps new rows clear of those that are given.
  if (backup_.losses() == nullptr) check_age();
  return *state;
}

void StoredPage::check_age() const {
  if (!is_newer()) return;
  if (!backup_.has_crashed()) {
    fail(fmt::format("was changed at {}, after the backup's end at {}", changed().text(),
                     backup_.end().text()));
  }
  throw DamageError(fmt::format("\"{}\"", file_.path()),
                    fmt::format("block {} was changed at {}, but the directory's pg_wal ends at {}", block_,
                                changed().text(), backup_.end().text()),
                    "Put the missing segments back in pg_wal, or use a backup.");
}

void StoredPage::fail(std::string_view cause) const {
  throw DamageError(fmt::format("\"{}\"", file_.path()), fmt::format("block {} {}", block_, cause),
                    backup_.is_data_directory()
                        ? "Use a backup."
                        : "Use a sound copy of the backup, on which no server has been started.");
}

// A salvage must know of a file's soundness before it gives a row. Checksums of the pages tell it better.
void RangeCutter::open(std::uint32_t part_number) {
  part_number_ = part_number;
  part_.reset();
  const bool salvages = backup_->losses() != nullptr;
  const auto damage = damage_from([&] {
    std::optional<BackupFile> part = backup_->files().find(part_name(*backup_, relation_, part_number));
    if (part && salvages) {
      std::array<std::uint8_t, 1> first{};
      part->read_at(0, first);
      if (part->crc && !backup_->control().has_page_checksums) read_through(*part->stream());
      part->crc.reset();
    }
    part_ = std::move(part);
  });
  if (damage && !salvages) throw DamageError(*damage);
  damage_ = damage ? damage->summary() : "";
}

BlockRange RangeCutter::cut(std::uint32_t first, std::uint32_t end) {
  const std::uint32_t per_part = backup_->control().blocks_per_file;
  if (is_stored_ && part_number_ != first / per_part) open(first / per_part);
  return {.first = first,
          .count = std::min({end - first, BlockRange::kMaxBlocks, per_part - first % per_part}),
          .part = part_,
          .offset = std::uint64_t{first % per_part} * kBlockSize,
          .damage = damage_};
}

// A relation that was cut short keeps its further parts, empty. Looking one part further finds a lost one.
std::uint32_t stored_block_count(const BaseBackup& backup, const RelFile& relation) {
  const std::uint32_t per_part = backup.control().blocks_per_file;
  std::uint32_t count = 0;
  for (std::uint32_t part = 0; part == 0 || has_part(backup, relation, part) ||
                               (count == part * per_part && has_part(backup, relation, part + 1));
       ++part) {
    std::uint64_t size = 0;
    const auto damage =
        damage_from([&] { size = backup.files().open(part_name(backup, relation, part)).size(); });
    if (damage && backup.losses() == nullptr) throw DamageError(*damage);
    if (damage) backup.losses()->add_file(relation, damage->summary());
    // A salvage lists a page that is cut off.
    const std::uint64_t blocks = (size + (backup.losses() != nullptr ? kBlockSize - 1 : 0)) / kBlockSize;
    if (blocks > 0) count = part * per_part + static_cast<std::uint32_t>(blocks);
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
  if (const auto damage = damage_from([&] { part_->check(crc_); })) throw DamageError(*damage);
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
