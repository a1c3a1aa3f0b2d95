#include "redo/backup/first_chunks.h"

#include <array>
#include <vector>

namespace walsift {

void FirstChunks::add(std::span<const RelFile> files) {
  std::unordered_map<RelFile, Images> changed;
  for (const RelFile& file : files) {
    if (!has(file) && pages_.change_during_backup(file)) changed[file];
  }
  if (!changed.empty()) gather(changed);
  first_images_.merge(changed);
  for (const RelFile& file : files) first_images_[file];
  expect_relations(pages_.backup(), files);
}

void FirstChunks::gather(std::unordered_map<RelFile, Images>& files) {
  const BaseBackup& backup = pages_.backup();
  const WalSource& wal = *backup.wal();
  const auto take = [&](const Record& record) {
    if (record.blocks().empty()) return;
    const auto file = files.find(record.blocks().front().file);
    if (file == files.end() || record.lsn() > pages_.change_during_backup(file->first)) return;
    for (const BlockRef& block : record.blocks()) {
      if (block.fork == Fork::kMain && (block.has_image() || block.will_init))
        keep_first_image(block, file->second);
    }
  };
  ReadOptions options =
      wal.read_options(backup.start(), backup.end(), {Rmgr::kXlog, Rmgr::kHeap2, Rmgr::kHeap});
  options.follows = [&](const TouchedFile& touched, Lsn) { return files.contains(touched.file); };
  RecordReader reader(wal.archive, std::move(options), wal.pool);
  Record record;
  while (const auto chunk = reader.next()) {
    for (const RawRecord next : chunk->records) wal.visit_record(*chunk, next, record, take);
    pages_.heed_stop();
  }
  check_reached(reader, wal, backup.end());
}

// No one change removes a chunk that was alive before it, so the first image has all that the page had at the
// start.
void FirstChunks::keep_first_image(const BlockRef& block, Images& images) {
  const auto [entry, is_first] = images.try_emplace(block.number);
  if (!is_first || !block.has_image()) return;
  std::array<std::uint8_t, kBlockSize> bytes{};
  restore_page(block.image, bytes);
  if (const DiskPage page(bytes); page.is_heap() && page.last_offset() > 0)
    entry->second = spilled_.write(bytes);
}

void FirstChunks::for_each(const RelFile& file, const std::function<void(DiskTuple)>& visit) const {
  pages_.check_stored(file.database);
  Visibility::Reader visibility(pages_.visibility());
  const auto take_page = [&](DiskPage page) {
    page.for_each_tuple([&](std::uint16_t, DiskTuple tuple) {
      if (!visibility.was_dead_at_start(tuple)) visit(tuple);
    });
  };
  const Images& images = first_images_.at(file);
  Buffer image;
  for (const auto& [block, extent] : images) {
    if (extent.size == 0) continue;
    spilled_.read(extent, image);
    take_page(DiskPage(image.bytes()));
  }
  const BaseBackup& backup = pages_.backup();
  if (pages_.change_during_backup(file).value_or(kMaxLsn) != kMaxLsn || !has_relation(backup, file)) return;
  RangeCutter ranges(backup, file);
  PartCheck check;
  Arena room;
  for (std::uint32_t next = 0, end = stored_block_count(backup, file); next < end;) {
    pages_.heed_stop();
    const BlockRange range = ranges.cut(next, end);
    room.clear();
    const Bytes stored = range.read(room);
    check.take(range, stored);
    for (std::size_t at = 0; range.part && at < stored.size(); at += kBlockSize, ++next) {
      if (images.contains(next)) continue;
      if (const auto page = StoredPage(backup, *range.part, next, stored.subspan(at, kBlockSize)).checked())
        take_page(*page);
    }
    next = range.end();
  }
}

}  // namespace walsift
