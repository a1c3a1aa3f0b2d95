#include "redo/backup/relation_pages.h"

#include <fmt/core.h>

#include <algorithm>

namespace walsift {

RelationPages::RelationPages(PageSource& pages, const RelFile& file)
    : pages_(&pages), file_(file), overlay_(pages.overlay(file)), block_count_(overlay_.block_count) {
  if (overlay_.made == Lsn{}) block_count_ = std::max(block_count_, stored_block_count(pages.backup(), file));
}

void RelationPages::require_whole(std::string_view name) const {
  if (is_whole()) return;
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
  expect_relations(pages.backup(), files);
  pages.follow(files);
}

}  // namespace walsift
