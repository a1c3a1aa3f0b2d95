#include "redo/backup/relation_pages.h"

#include <fmt/core.h>

#include <algorithm>

#include "redo/backup/voucher.h"

namespace walsift {
namespace {

void note_flawed_page(const StoredPage& page, const RelFile& file, std::uint32_t block, bool has_rows,
                      Losses& losses) {
  if (!page.is_blank()) return losses.add_block(file, block, page.flaw());
  if (has_rows) losses.add_block(file, block, "is all zeros: never used, or wiped");
}

}  // namespace

RelationPages::RelationPages(PageSource& pages, const RelFile& file, Content content)
    : pages_(&pages),
      file_(file),
      content_(content),
      overlay_(pages.overlay(file)),
      block_count_(overlay_.block_count) {
  if (overlay_.made != Lsn{}) return;
  const BaseBackup& backup = pages.backup();
  const std::uint32_t stored_blocks = stored_block_count(backup, overlay_.stored);
  block_count_ = std::max(block_count_, stored_blocks);
  if (backup.is_data_directory() && backup.losses() == nullptr) check_length(stored_blocks);
}

// A data directory has no manifest to give a file's length. But a file grows, by zeros, before the WAL names
// a block of it. Later WAL proves nothing, as it may leave new blocks unused.
void RelationPages::check_length(std::uint32_t stored_blocks) const {
  const BlockRange next = cutter().cut(stored_blocks, stored_blocks + 1);
  std::vector<std::uint8_t> rest;
  if (next.part && next.part->size() > next.offset) {
    rest.resize(std::min<std::uint64_t>(next.part->size() - next.offset, kBlockSize));
    next.part->read_at(next.offset, rest);
  }
  const BaseBackup& backup = pages_->backup();
  std::uint32_t end = pages_->position() == backup.end() ? overlay_.block_count : 0;
  if (std::ranges::any_of(rest, [](std::uint8_t byte) { return byte != 0; }))
    end = std::max(end, stored_blocks + 1);
  for (std::uint32_t block = stored_blocks; block < std::min(end, overlay_.shortest_cut); ++block) {
    if (pages_->visit_replayed(overlay_, block, [](std::uint16_t, DiskTuple) {})) continue;
    throw DamageError(
        fmt::format("\"{}\"", backup.files().path()),
        fmt::format("{} is cut off, and the WAL has no image of its block {}",
                    part_name(backup, overlay_.stored, block / backup.control().blocks_per_file), block),
        "Use a backup.");
  }
}

void RelationPages::require_whole(std::string_view name) const {
  if (is_whole()) return;
  if (Losses* const losses = pages_->backup().losses())
    return losses->add_file(file_,
                            "it was made while wal_level was minimal, so the WAL lacks its first rows");
  throw Error(
      "at " + overlay_.made.text(),
      fmt::format("{} was made or rewritten after the backup, while wal_level was minimal, so the WAL "
                  "does not hold its rows",
                  name),
      "Use a base backup from after wal_level was raised again, or leave the table out.");
}

void RelationPages::read(const BlockRange& range, RangeContent& content) const {
  content.room.clear();
  content.tuples.clear();
  content.stored = range.read(content.room);
  if (Losses* const losses = pages_->backup().losses()) return salvage(range, content, *losses);
  Visibility::Reader visibility(pages_->visibility());
  std::uint32_t block = range.first;
  const std::function copy_if_alive = [&](std::uint16_t offset, DiskTuple tuple) {
    if (visibility.is_alive(tuple))
      content.tuples.push_back({{block, offset}, DiskTuple(content.room.copy(tuple.bytes()))});
  };
  for (std::size_t at = 0; block < range.end(); ++block, at += kBlockSize) {
    if (pages_->visit_replayed(overlay_, block, copy_if_alive) || !range.part || at >= content.stored.size())
      continue;
    const StoredPage stored(pages_->backup(), *range.part, block, content.stored.subspan(at, kBlockSize));
    if (const auto page = stored.checked()) {
      page->for_each_tuple([&](std::uint16_t offset, DiskTuple tuple) {
        if (visibility.is_alive(tuple)) content.tuples.push_back({{block, offset}, tuple});
      });
    }
  }
}

void RelationPages::salvage(const BlockRange& range, RangeContent& content, Losses& losses) const {
  const bool has_rows = content_ == Content::kRows;  // a chunk that is missed gets its row listed
  const std::string absent = range.damage.empty() ? "is not in the file" : range.damage;
  Voucher voucher(pages_->visibility());
  std::uint32_t block = range.first;
  bool is_newer = false;
  const std::function take = [&](std::uint16_t offset, DiskTuple tuple) {
    const Voucher::Verdict verdict = voucher.judge(tuple, is_newer);
    if (verdict == Voucher::Verdict::kDoubtful && has_rows) {
      voucher.note_doubt(losses, file_, block);
    } else if (verdict != Voucher::Verdict::kDead) {
      content.tuples.push_back({{block, offset}, DiskTuple(content.room.copy(tuple.bytes()))});
    }
  };
  for (std::size_t at = 0; block < range.end(); ++block, at += kBlockSize) {
    is_newer = false;
    if (pages_->visit_replayed(overlay_, block, take) || overlay_.made != Lsn{}) continue;
    if (!range.part || at >= content.stored.size()) {
      if (block < overlay_.shortest_cut) losses.add_block(file_, block, absent);
      continue;
    }
    const Bytes bytes = content.stored.subspan(at, kBlockSize);
    const StoredPage stored(pages_->backup(), *range.part, block, bytes);
    if (stored.flaw() != nullptr) {
      note_flawed_page(stored, file_, block, has_rows, losses);
      continue;
    }
    is_newer = stored.is_newer();
    if (is_newer && has_rows)
      losses.add_block(file_, block, "was changed after the WAL ends, and may have lost rows since");
    DiskPage(bytes).for_each_tuple(take);
  }
}

void RelationPages::for_each_tuple(const std::function<void(DiskTuple)>& visit) const {
  RangeCutter ranges = cutter();
  RangeContent content;
  PartCheck check;
  for (std::uint32_t block = 0; block < block_count_;) {
    pages_->heed_stop();
    const BlockRange range = ranges.cut(block, block_count_);
    read(range, content);
    check.take(range, content.stored);
    for (const LiveTuple& live : content.tuples) visit(live.tuple);
    block = range.end();
  }
}

void announce_reading(PageSource& pages, std::span<const RelFile> files) {
  std::vector<RelFile> stored;
  for (const RelFile& file : files) stored.push_back(pages.stored_file(file));
  expect_relations(pages.backup(), stored);
  pages.follow(files);
}

}  // namespace walsift
