#include "redo/pages/redo_share.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/error.h"
#include "base/prefetch.h"

namespace walsift {
namespace {

// Of a file in one share. Fewer stay in the cache by themselves.
constexpr std::size_t kManyPages = 64;
constexpr std::size_t kMaxPrefetchedTuples = 512;
constexpr std::size_t kTasksPrefetched = 6;

// Most are no longer than this.
void prefetch_record(RawRecord record) {
  prefetch_line(record.data);
  prefetch_line(record.data + 64);
  prefetch_line(record.data + 128);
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
  const std::span tasks(std::ranges::lower_bound(all, begin, {}, &Task::record),
                        std::ranges::lower_bound(all, stretch.end, {}, &Task::record));
  progress.stopped_at = routed.records[begin].lsn;
  files_.assign(stretch.files_end - stretch.files_begin, nullptr);
  prefetch_old_tuples(piece, tasks);
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    if (i + kTasksPrefetched < tasks.size())
      prefetch_record(routed.records[tasks[i + kTasksPrefetched].record]);
    const Task& task = tasks[i];
    const RoutedRecords::File& file = routed.files[task.file];
    if (file.use.redo == FileUse::Redo::kNone) continue;
    progress.record = task.record;
    progress.stopped_at = routed.records[task.record].lsn;
    if (progress.blocks.size() > context_.max_blocks) return false;

    PageStore::FilePages& pages = pages_of(piece, task.file);
    record_.decode(routed.records[task.record], context_.major);
    if (file.use.has_base) load_base_pages(pages);
    for (const TupleChange& change : replay_.apply(record_, pages, file.keeping))
      report(file.use, lends && file.use.lends, change, progress);
    pages_.trim();
  }
  return true;
}

inline PageStore::FilePages& RedoShare::pages_of(const WindowPiece& piece, std::size_t file) {
  PageStore::FilePages*& pages = files_[file - piece.stretch.files_begin];
  if (pages == nullptr) pages = &pages_.file(piece.routed->files[file].use.file);
  return *pages;
}

// An update of a random row misses the cache for its page, its slot and its tuple, one after the other. With
// a loop for each of them, the misses of many records overlap.
void RedoShare::prefetch_old_tuples(const WindowPiece& piece, std::span<const Task> tasks) {
  old_tuples_.clear();
  for (const Task& task : tasks) {
    if (task.old_tuple.offset == 0 || piece.routed->files[task.file].use.redo == FileUse::Redo::kNone)
      continue;
    const auto& residents = pages_of(piece, task.file).residents;
    const auto* const found = residents.size() >= kManyPages ? residents.find(task.old_tuple.block) : nullptr;
    if (found == nullptr) continue;
    prefetch_line(&(*found)->page);
    prefetch_line(&(*found)->counted);
    old_tuples_.emplace_back(&(*found)->page, task.old_tuple.offset);
    if (old_tuples_.size() == kMaxPrefetchedTuples) break;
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
                                        ShareProgress& progress) const {
  const bool is_image = change.kind == TupleChange::Kind::kImage;
  if (use.redo == FileUse::Redo::kPages) return;
  if (is_image && use.redo == FileUse::Redo::kTuples && !logs_whole_pages(record_)) return;

  // The record itself lasts until the listener has heard of it.
  const bool copies_after = lends || !lies_in(change.after, record_.raw());
  const std::size_t size = change.before.size() + (copies_after ? change.after.size() : 0);
  if (progress.blocks.empty() || !progress.blocks.back()->has_room(size))
    progress.blocks.push_back(context_.blocks.take());
  ChangeBlock& block = *progress.blocks.back();
  progress.kinds.push_back(change.kind);
  PendingChange& pending = block.add();
  pending.lsn = record_.lsn();
  pending.file = use.file;
  pending.old_tid = change.old_tid;
  pending.new_tid = change.new_tid;
  pending.kind = pending_kind(change.kind);
  pending.index = change.index;
  pending.is_plain = !is_image && is_plain(change.before) && is_plain(change.after);
  pending.before = block.copy(change.before);
  pending.after = copies_after ? block.copy(change.after) : change.after;
  pending.block = lends ? &block : nullptr;
}

}  // namespace walsift
