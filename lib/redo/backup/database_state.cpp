#include "redo/backup/database_state.h"

#include <fmt/core.h>

#include "pg/record/database.h"
#include "pg/record/heap.h"
#include "pg/record/relmap.h"
#include "pg/record/storage.h"
#include "redo/backup/relation_files.h"
#include "redo/values/toast_store.h"

namespace walsift {
namespace {

bool holds_chunks(DiskPage page) {
  bool found = false;
  if (page.is_heap())
    page.for_each_tuple(
        [&](std::uint16_t, DiskTuple tuple) { found = found || parse_toast_chunk(tuple.logged()); });
  return found;
}

bool changes_tuples(const Record& record) {
  if (record.rmgr() == Rmgr::kHeap) return heap_op(record.info()) != HeapOp::kLock;
  return record.rmgr() == Rmgr::kHeap2 && heap2_op(record.info()) == Heap2Op::kMultiInsert;
}

}  // namespace

DatabaseState::DatabaseState(const BaseBackup& backup, Oid database, Oid tablespace)
    : backup_(backup),
      database_(database),
      tablespace_(tablespace),
      position_(backup.start()),
      wal_level_(backup.control().wal_level),
      visibility_(backup),
      pages_(backup.memory() / 8) {
  if (backup.wal() != nullptr) advance(*backup.wal(), backup.end());
  if (relation_map_.empty())
    relation_map_ = backup.files().read(database_folder(backup, tablespace, database) + "pg_filenode.map");
}

void DatabaseState::advance(const WalSource& wal, Lsn lsn) {
  if (lsn <= position_) return;
  RecordReader reader(wal.archive,
                      wal.read_options(position_, lsn,
                                       {Rmgr::kXlog, Rmgr::kTransaction, Rmgr::kStorage, Rmgr::kDatabase,
                                        Rmgr::kMultiXact, Rmgr::kRelMap, Rmgr::kHeap2, Rmgr::kHeap}),
                      wal.pool);
  Record record;
  while (const auto chunk = reader.next()) {
    wal.visit_chunk(*chunk, record, [this](const Record& next) {
      take(next);
      return true;
    });
  }
  if (reader.position() + kLongPageHeaderSize < lsn) {
    throw Error(place_text(wal.segment_name(reader.position()), reader.position()),
                fmt::format("the WAL ends here, and the backup's rows are wanted as of {}", lsn.text()),
                "Add the segments up to there.");
  }
  position_ = lsn;
}

void DatabaseState::take(const Record& record) {
  switch (record.rmgr()) {
    case Rmgr::kTransaction:
    case Rmgr::kMultiXact: visibility_.take(record); break;
    case Rmgr::kStorage: take_storage(record); break;
    case Rmgr::kDatabase: take_database(record); break;
    case Rmgr::kRelMap:
      if (const RelMapUpdate update = parse_relmap_update(record); update.database == database_)
        relation_map_ = as_text(update.map);
      break;
    case Rmgr::kXlog:
      if (xlog_op(record.info()) == XlogOp::kParameterChange)
        wal_level_ = parse_parameter_change(record).wal_level;
      [[fallthrough]];
    default: take_blocks(record); break;
  }
}

void DatabaseState::take_blocks(const Record& record) {
  if (record.blocks().empty() || record.blocks().front().file.database != database_) return;
  const LocalFile file = placement().local(record.blocks().front().file, record.lsn());
  FileHistory& history = files_[file];
  for (const BlockRef& block : record.blocks()) {
    if (block.fork != Fork::kMain) continue;
    const bool is_whole = block.has_image() || block.will_init;
    if (is_whole && !history.is_new && record.lsn() < backup_.end()) keep_first_image(block, history);
    if (!is_whole && !history.is_new && changes_tuples(record)) start_page(block, file, record.lsn());
    history.block_count = std::max(history.block_count, block.number + 1);
  }
  replay_.apply(record, pages_.file(file), HeapPage::kWholeTuples);
  pages_.trim();
}

// With full_page_writes off, a page can change with no image: after the files were copied, or on a standby.
void DatabaseState::start_page(const BlockRef& block, LocalFile file, Lsn lsn) {
  if (pages_.find(file, block.number) != nullptr) return;
  visit_stored_page(backup_, block.file, block.number, [&](const StoredPage& stored) {
    if (stored.changed() > lsn) {
      throw Error(fmt::format("the backup's copy of block {} in file {} is newer than this change, and the "
                              "WAL has no image of it",
                              block.number, raw(file.number)),
                  "Use a backup from pg_basebackup, or one that was taken with full_page_writes on.");
    }
    if (const auto page = stored.checked())
      pages_.change(pages_.file(file), block.number, lsn).load(*page, HeapPage::kWholeTuples);
  });
}

// No one change removes a chunk that was alive before it, so the first image has all that the page had at the
// start.
void DatabaseState::keep_first_image(const BlockRef& block, FileHistory& history) {
  const auto [entry, is_first] = history.first_images.try_emplace(block.number);
  if (!is_first || !block.has_image()) return;
  std::array<std::uint8_t, kBlockSize> page{};
  restore_page(block.image, page);
  if (holds_chunks(DiskPage(page))) entry->second = images_.write(page);
}

// Where VACUUM cuts a file short, the rows beyond are known to be dead anyway.
void DatabaseState::take_storage(const Record& record) {
  if (storage_op(record.info()) == StorageOp::kCreate) {
    if (const StorageCreate create = parse_storage_create(record); create.fork == Fork::kMain)
      renew(create.file, record.lsn());
  } else if (storage_op(record.info()) == StorageOp::kTruncate) {
    const StorageTruncate truncate = parse_storage_truncate(record);
    if (truncate.blocks == 0 && (truncate.flags & StorageTruncate::kMainFork) != 0)
      renew(truncate.file, record.lsn());
  }
}

void DatabaseState::renew(const RelFile& file, Lsn lsn) {
  if (file.database != database_) return;
  const LocalFile local = placement().local(file, position_);
  pages_.forget(local);
  files_[local].is_new = true;
  files_[local].block_count = 0;
  files_[local].made_unlogged = wal_level_ == WalLevel::kMinimal ? lsn : Lsn{};
}

void DatabaseState::take_database(const Record& record) const {
  if (database_op(record) != DatabaseOp::kCreateFileCopy ||
      parse_database_create(record).database != database_)
    return;
  throw Error(
      "the database's files were copied here, by CREATE DATABASE or SET TABLESPACE, and the WAL does not "
      "hold them",
      "Use a backup that started after this.");
}

RelFile DatabaseState::locate(LocalFile file) const {
  return {file.tablespace == Oid{} ? tablespace_ : file.tablespace, database_, file.number};
}

void DatabaseState::for_each_row(LocalFile file, const TupleVisitor& visit) {
  const FileHistory& history = files_[file];
  if (history.made_unlogged != Lsn{}) {
    throw Error(fmt::format("the file {} was made at {}, while wal_level was minimal", raw(file.number),
                            history.made_unlogged.text()),
                "Use a base backup from after wal_level was raised again.");
  }
  const auto take_page = [&](std::uint32_t block, const auto& page) {
    for (std::uint16_t offset = 1; offset <= page.last_offset(); ++offset) {
      const DiskTuple tuple = page.tuple(offset);
      if (tuple && visibility_.is_alive(tuple)) visit({block, offset}, tuple);
    }
  };
  const auto take_replayed = [&](std::uint32_t block) {
    const HeapPage* const page = block < history.block_count ? pages_.find(file, block) : nullptr;
    if (page != nullptr) take_page(block, *page);
    pages_.trim();
    return page != nullptr;
  };
  std::uint32_t next = 0;
  if (!history.is_new) {
    for_each_stored_page(backup_, locate(file), [&](const StoredPage& stored) {
      while (next < stored.block()) take_replayed(next++);
      if (take_replayed(next++)) return;
      if (const auto page = stored.checked()) take_page(stored.block(), *page);
    });
  }
  while (next < history.block_count) take_replayed(next++);
}

void DatabaseState::for_each_chunk_at_start(LocalFile file, const TupleVisitor& visit) {
  const FileHistory& history = files_[file];
  const auto take_page = [&](std::uint32_t block, DiskPage page) {
    page.for_each_tuple([&](std::uint16_t offset, DiskTuple tuple) {
      if (!visibility_.was_dead_at_start(tuple)) visit({block, offset}, tuple);
    });
  };
  Buffer image;
  for (const auto& [block, extent] : history.first_images) {
    if (extent.size == 0) continue;
    images_.read(extent, image);
    take_page(block, DiskPage(image.bytes()));
  }
  if (!has_relation(backup_, locate(file))) return;
  for_each_stored_page(backup_, locate(file), [&](const StoredPage& stored) {
    if (history.is_new || history.first_images.contains(stored.block())) return;
    if (const auto page = stored.checked()) take_page(stored.block(), *page);
  });
}

}  // namespace walsift
