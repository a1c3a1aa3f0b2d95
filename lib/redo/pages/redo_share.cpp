#include "redo/pages/redo_share.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/error.h"
#include "base/prefetch.h"
#include "pg/record/heap.h"

namespace walsift {
namespace {

// Of a file in one share. Fewer stay in the cache by themselves.
constexpr std::size_t kManyPages = 64;
constexpr std::size_t kMaxPrefetchedTuples = 512;
constexpr std::size_t kRecordsAhead = 6;

// Most are no longer than this.
void prefetch_record(RawRecord record) {
  prefetch_line(record.data);
  prefetch_line(record.data + kCacheLineSize);
  prefetch_line(record.data + 2 * kCacheLineSize);
}

bool is_plain(Bytes tuple) {
  try {
    return tuple.empty() || !Tuple(tuple).has_toast_pointers();
  } catch (const Error&) {
    return false;  // It is refused later, if its transaction commits.
  }
}

bool lies_in(Bytes bytes, RawRecord record) {
  return std::less_equal()(record.data, bytes.data()) &&
         std::less()(bytes.data(), record.data + record.size());
}

bool lends_only_rows(const FileUse& use) {
  return use.lends && use.redo == FileUse::Redo::kTuples && !use.shows_records && !use.has_base;
}

PendingChange::Kind pending_kind(TupleChange::Kind kind) {
  if (kind == TupleChange::Kind::kUpdate) return PendingChange::Kind::kUpdate;
  return kind == TupleChange::Kind::kDelete ? PendingChange::Kind::kDelete : PendingChange::Kind::kInsert;
}

}  // namespace

ChangeBlocks::ChangeBlocks(std::size_t budget)
    : allowance_(std::make_shared<ChangeBlock::Allowance>(budget / ChangeBlock::kMemory)),
      spares_(budget / ChangeBlock::kMemory + 1) {}

std::shared_ptr<ChangeBlock> ChangeBlocks::take() const {
  std::unique_ptr<ChangeBlock> block = spares_.take();
  if (!block) block = std::make_unique<ChangeBlock>(allowance_);
  block->clear();
  allowance_->fetch_sub(1, std::memory_order_relaxed);
  return spares_.lend(std::move(block), [allowance = allowance_](ChangeBlock&) {
    allowance->fetch_add(1, std::memory_order_relaxed);
    return true;
  });
}

void RedoShare::redo(std::span<const WindowPiece> pieces, bool lends, ShareProgress& progress) {
  if (progress.failure) return;
  try {
    for (; progress.piece < pieces.size(); ++progress.piece, progress.record = 0) {
      if (!redo(pieces[progress.piece], lends, progress)) return;
    }
    progress.stopped_at = kMaxLsn;
  } catch (...) {
    progress.failure = std::current_exception();
  }
}

// Returns whether it got to the end.
bool RedoShare::redo(const WindowPiece& piece, bool lends, ShareProgress& progress) {
  const RoutedRecords& routed = *piece.routed;
  const RoutedRecords::UnbrokenRange& stretch = piece.stretch;
  const std::size_t begin = std::max(progress.record, stretch.begin);
  const std::vector<Task>& all = routed.tasks[share_.index];
  const std::span tasks(std::ranges::upper_bound(all, begin, {}, &Task::end),
                        std::ranges::lower_bound(all, stretch.end, {}, &Task::begin));
  progress.stopped_at = routed.records[begin].lsn;
  files_.assign(stretch.files_end - stretch.files_begin, nullptr);
  prefetch_pages(piece, tasks);
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    if (i + kRecordsAhead < tasks.size()) prefetch_record(routed.records[tasks[i + kRecordsAhead].begin]);
    if (routed.files[tasks[i].file].use.redo != FileUse::Redo::kNone &&
        !redo(piece, tasks[i], lends, progress))
      return false;
  }
  return true;
}

[[gnu::always_inline]] inline bool RedoShare::redo(const WindowPiece& piece, const Task& task, bool lends,
                                                   ShareProgress& progress) {
  const std::span<const RawRecord> records = piece.routed->records.first(task.end);
  const RoutedRecords::File& file = piece.routed->files[task.file];
  PageStore::FilePages& pages = pages_of(piece, task.file);
  Growth growth = Growth::kNone;
  for (std::size_t index = std::max<std::size_t>(task.begin, progress.record); index < records.size();) {
    progress.record = index;
    progress.stopped_at = records[index].lsn;
    if (progress.blocks.size() > context_.max_blocks) return false;
    if (file.keeping.only_grows && !pages.edited && lends && lends_only_rows(file.use)) {
      if (const std::size_t count = pass_on_inserts(records.subspan(index), pages, progress)) {
        index += count;
        growth = Growth::kNone;
        continue;
      }
    }
    if (index + kRecordsAhead < records.size()) prefetch_record(records[index + kRecordsAhead]);
    record_.decode(records[index++], context_.major);
    if (file.use.has_base) load_base_pages(pages);
    for (const TupleChange& change : replay_.apply(record_, pages, file.keeping))
      report(file.use, lends && file.use.lends, change, growth, progress);
    pages_.trim();
    growth = growth == Growth::kThisRecord ? Growth::kNextRecord : Growth::kNone;
  }
  return true;
}

// A load mostly fills pages that are left out, and such inserts need no redo. Returns how many it has done.
[[gnu::flatten]] std::size_t RedoShare::pass_on_inserts(std::span<const RawRecord> records,
                                                        PageStore::FilePages& pages,
                                                        ShareProgress& progress) {
  if (progress.blocks.empty() || records[0].rmgr() != Rmgr::kHeap ||
      heap_op(records[0].info()) != HeapOp::kInsert)
    return 0;
  ChangeBlock& block = *progress.blocks.back();
  const LocalFile file = pages.key;
  std::optional<std::uint32_t> left_out;
  std::size_t count = 0;
  for (; count < records.size(); ++count) {
    if (count + kRecordsAhead < records.size()) prefetch_record(records[count + kRecordsAhead]);
    const RawRecord record = records[count];
    const PlainRecord plain(record);
    if (!plain || plain.main().size() < HeapInsert::kSize || !block.has_room(plain.data().size())) break;
    const HeapInsert insert = parse_heap_insert(plain.main());
    if ((insert.flags & HeapInsert::kSpeculative) != 0) break;
    if (left_out != plain.block() && pages_.has(pages, plain.block())) break;
    left_out = plain.block();
    block.add({.lsn = record.lsn,
               .file = file,
               .new_tid = {plain.block(), insert.offset},
               .is_plain = is_plain(plain.data()),
               .after = plain.data(),
               .block = &block},
              /*copies_after=*/true);
    if (count != 0) block.extend_run(count + 1);
  }
  if (count != 0) {
    progress.runs.push_back({TupleChange::Kind::kInsert, static_cast<std::uint16_t>(count),
                             static_cast<std::uint16_t>(count - 1)});
  }
  return count;
}

inline PageStore::FilePages& RedoShare::pages_of(const WindowPiece& piece, std::size_t file) {
  PageStore::FilePages*& pages = files_[file - piece.stretch.files_begin];
  if (pages == nullptr) pages = &pages_.file(piece.routed->files[file].use.file);
  return *pages;
}

// An update of a random row misses the cache for its place in the index, its page, its slot and its tuple,
// one after the other. With a loop for each of them, the misses of many records overlap.
void RedoShare::prefetch_pages(const WindowPiece& piece, std::span<const Task> tasks) {
  far_tasks_.clear();
  old_tuples_.clear();
  for (const Task& task : tasks) {
    const RoutedRecords::File& file = piece.routed->files[task.file];
    if (file.use.redo == FileUse::Redo::kNone) continue;
    if (const EditForecast* const forecast = file.keeping.forecast)
      forecast->prefetch(file.touched.file.number, task.block);
    const auto& residents = pages_of(piece, task.file).residents;
    if (residents.size() < kManyPages) continue;
    residents.prefetch(task.block);
    far_tasks_.push_back(&task);
    if (far_tasks_.size() == kMaxPrefetchedTuples) break;
  }
  for (const Task* const task : far_tasks_) {
    const auto* const found = pages_of(piece, task->file).residents.find(task->block);
    if (found == nullptr) continue;
    prefetch_line(&(*found)->page);
    prefetch_line(&(*found)->counted);
    old_tuples_.emplace_back(&(*found)->page, task->old_offset);
  }
  for (const auto& [page, offset] : old_tuples_) page->prefetch_slot(offset);
  for (const auto& [page, offset] : old_tuples_) page->prefetch_tuple(offset);
}

void RedoShare::load_base_pages(PageStore::FilePages& pages) {
  if (!changes_tuples(record_.raw())) return;
  for (const BlockRef& block : record_.blocks()) {
    if (block.fork != Fork::kMain || block.has_image() || block.will_init || !share_.has(block) ||
        pages_.has(pages, block.number)) {
      continue;
    }
    std::array<std::uint8_t, kBlockSize> page{};
    if (context_.listener.base_page(pages.key, block, record_.lsn(), page))
      pages_.change(pages, block.number, record_.lsn()).load(DiskPage(page), HeapPage::kWholeTuples);
  }
}

[[gnu::flatten]] void RedoShare::report(const FileUse& use, bool lends, const TupleChange& change,
                                        Growth& growth, ShareProgress& progress) {
  const bool is_image = change.kind == TupleChange::Kind::kImage;
  if (use.redo == FileUse::Redo::kPages) return;
  if (is_image && use.redo == FileUse::Redo::kTuples && !logs_whole_pages(record_)) return;

  // The record itself lasts until the listener has heard of it.
  const bool copies_after = lends || !lies_in(change.after, record_.raw());
  const std::size_t size = change.before.size() + (copies_after ? change.after.size() : 0);
  if (progress.blocks.empty() || !progress.blocks.back()->has_room(size)) {
    progress.blocks.push_back(context_.blocks.take());
    growth = Growth::kNone;
  }
  ChangeBlock& block = *progress.blocks.back();
  block.add({.lsn = record_.lsn(),
             .file = use.file,
             .old_tid = change.old_tid,
             .new_tid = change.new_tid,
             .kind = pending_kind(change.kind),
             .index = change.index,
             .is_plain = !is_image && is_plain(change.before) && is_plain(change.after),
             .before = change.before,
             .after = change.after,
             .block = lends ? &block : nullptr},
            copies_after);
  if (growth != Growth::kNone && progress.runs.back().kind == change.kind) {
    block.extend_run(++progress.runs.back().changes);
    if (growth == Growth::kNextRecord) ++progress.runs.back().further_records;
  } else {
    progress.runs.push_back({change.kind, 1});
  }
  const bool may_grow = lends && lends_only_rows(use) && changes_a_row(change.kind);
  growth = may_grow ? Growth::kThisRecord : Growth::kNone;
}

}  // namespace walsift
