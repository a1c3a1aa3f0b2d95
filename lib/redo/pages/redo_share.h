// The second stage of redo: one share of the pages applies its records of a window, on any thread.
#pragma once

#include <exception>
#include <utility>
#include <vector>

#include "base/object_pool.h"
#include "base/prefetch.h"
#include "redo/pages/heap_redo.h"
#include "redo/pages/routing.h"

namespace walsift {

// Threads may share one. It gives a block whatever the budget; past that, blocks are no longer lent.
class ChangeBlocks {
 public:
  explicit ChangeBlocks(std::size_t budget);

  std::shared_ptr<ChangeBlock> take() const;

 private:
  std::shared_ptr<ChangeBlock::Allowance> allowance_;
  ObjectPool<ChangeBlock> spares_;
};

// A stretch of routed records.
struct WindowPiece {
  std::shared_ptr<RoutedRecords> routed;
  RoutedRecords::UnbrokenRange stretch;
};

// Neighbouring changes in one block, of which the listener hears at once.
struct FoundRun {
  TupleChange::Kind kind{};
  std::uint16_t changes = 0;
  std::uint16_t further_records = 0;  // how many records after the first they also come from
};

// How far one share has got in one window, and what it has found. Each has cache lines of its own.
struct alignas(kCacheLineSize) ShareProgress {
  std::size_t piece = 0, record = 0;
  Lsn stopped_at = kMaxLsn;    // the first record that is still to be redone
  std::exception_ptr failure;  // of that record
  std::vector<std::shared_ptr<ChangeBlock>> blocks;
  std::vector<FoundRun> runs;  // they cover the changes in the blocks
};

class RedoShare {
 public:
  struct Context {
    const Major& major;
    RedoListener& listener;
    ChangeBlocks blocks;
    // A few bytes of WAL can bring out a wide row, so a share stops when it has filled this many.
    std::size_t max_blocks;
  };

  RedoShare(const Context& context, PageShare share, std::size_t page_memory)
      : context_(context), share_(share), pages_(page_memory), replay_(pages_, share) {}

  // Goes on from `progress`. It throws nothing.
  void redo(std::span<const WindowPiece> pieces, bool lends, ShareProgress& progress);

  PageStore& pages() { return pages_; }

 private:
  using Task = RoutedRecords::Task;
  // The last run may grow by changes of this record, or of the next.
  enum class Growth : std::uint8_t { kNone, kThisRecord, kNextRecord };

  bool redo(const WindowPiece& piece, bool lends, ShareProgress& progress);
  PageStore::FilePages& pages_of(const WindowPiece& piece, std::size_t file);
  bool redo(const WindowPiece& piece, const Task& task, bool lends, ShareProgress& progress);
  std::size_t pass_on_inserts(std::span<const RawRecord> records, PageStore::FilePages& pages,
                              ShareProgress& progress);
  void prefetch_pages(const WindowPiece& piece, std::span<const Task> tasks);
  void load_base_pages(PageStore::FilePages& pages);
  void report(const FileUse& use, bool lends, const TupleChange& change, Growth& growth,
              ShareProgress& progress);

  const Context& context_;
  PageShare share_;
  PageStore pages_;
  HeapReplay replay_;
  Record record_;
  std::vector<PageStore::FilePages*> files_;  // by their place in the current stretch
  std::vector<const Task*> far_tasks_;        // whose pages are not likely to be in the cache
  std::vector<std::pair<const HeapPage*, std::uint16_t>> old_tuples_;
};

}  // namespace walsift
