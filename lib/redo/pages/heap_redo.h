// The driver of heap redo. It takes records in WAL order, redoes them on all threads, and tells a listener of
// the results in WAL order again, on the calling thread:
//
//   pool: route, by part -> here: ask for the files' uses -> pool: redo, by share of the pages -> here: tell
//
// Records go through in windows of a few megabytes, and one window is redone while the one before is told. A
// window ends at each barrier, which is a record that may give a file another use or have pages forgotten: a
// checkpoint, a Storage, RelMap or Database record, and the end of a transaction that has invalidations or
// drops files. Nothing after a barrier is asked about or redone before the listener has had it. So what the
// listener hears depends neither on the number of threads nor on the size of the windows.
#pragma once

#include <memory>

#include "redo/pages/file_use.h"
#include "redo/pages/heap_replay.h"
#include "redo/pending_change.h"
#include "wal/index/edit_forecast.h"
#include "wal/reader.h"

namespace walsift {

class RedoListener {
 public:
  virtual ~RedoListener() = default;

  // Asked again and again. An answer that changes elsewhere than at a barrier takes effect a window or two
  // later.
  virtual FileUse use_of(const TouchedFile& file, Lsn lsn) = 0;
  // Every record that is not of Heap or Heap2, and those of files with `shows_records`; after its changes.
  virtual void take_record(const Record& record) = 0;
  // Never a kDeparture or kImage. Unless a change names its block, it lives only during the call. Several
  // come at once only if they name one block, and are inserts, updates or deletes of a Redo::kTuples file.
  virtual void take_changes(const FileUse& /*use*/, TupleChange::Kind /*kind*/, Xid /*xid*/,
                            std::span<PendingChange> /*changes*/) {}
  // The change has the page as its `after`. Images come before the other changes of their record.
  virtual void take_image(const FileUse& /*use*/, const Record& /*record*/, const PendingChange& /*change*/) {
  }
  // After every few hundred kilobytes.
  virtual void pause() {}
  // For the files with `reports_lack`.
  virtual EditForecast forecast(const ForecastRequest& /*request*/) { return {}; }

  // Called on any thread, when a record changes the tuples of a page that is not known. Returns whether it
  // has filled `page` with the state before that record.
  virtual bool base_page(LocalFile /*file*/, const BlockRef& /*block*/, Lsn /*lsn*/,
                         std::span<std::uint8_t, kBlockSize> /*page*/) {
    return false;
  }
};

// How the work is cut up. No result depends on it.
struct RedoSizes {
  std::uint32_t shares = 1;       // a power of two, up to 32
  std::size_t part = 256 << 10;   // of WAL, for one job of routing
  std::size_t window = 1 << 20;   // of WAL
  std::size_t small = 64 << 10;   // less WAL than this is not worth a job
  std::size_t page_memory = 0;    // for all shares
  std::size_t change_memory = 0;  // for the blocks of changes, also while they are lent

  // `memory` is as in WalSource.
  static RedoSizes fitting(unsigned threads, std::size_t memory);
};

struct RedoOptions {
  RedoSizes sizes;
  Lsn start;
  Oid database{};  // the only one whose catalog matters to the listener, or 0 for all
  // Once a file has had this many inserts and no other change, it counts as one that only grows; see Keeping.
  std::size_t append_limit = SIZE_MAX;
};

// After an exception from the listener or from redo it has stopped.
class HeapRedo {
 public:
  HeapRedo(const Major& major, ThreadPool& pool, const RedoOptions& options, RedoListener& listener);
  ~HeapRedo();

  // The listener may hear of these records only in a later call.
  void feed(const std::shared_ptr<const RecordChunk>& chunk);
  // Returns when it has heard of all.
  void drain();
  // Feeds all that the reader has, and drains, also before it throws what the reader did.
  void read(RecordReader& reader);
  // For ReadOptions::follows of that reader.
  bool follows(const TouchedFile& file, Lsn lsn);
  // For its ReadOptions::prepare.
  decltype(ReadOptions::prepare) preparer() const;

  // The listener hears nothing after the current record.
  void stop();
  // The same, but the record does not count as done: the position stays, and there is no pause.
  void halt();
  bool is_stopped() const;
  // Of the current record; between records, past the start of the last.
  Lsn position() const;

  void forget(LocalFile file);
  // Its rows will be needed, even if it has only had inserts.
  void keep_pages(LocalFile file);
  bool has_left_out_pages() const;

  // These three are for barriers, and for when it is drained.
  // Returns whether there were any.
  bool forget_unchanged_since(Lsn lsn);
  // No page of the file lies at or beyond this.
  std::uint32_t block_count(LocalFile file) const;
  // Null if WAL has shown nothing of it. It lives until the next call. `number` is the file's in the WAL.
  const HeapPage* find(LocalFile file, Oid number, std::uint32_t block);

 private:
  class Driver;
  std::unique_ptr<Driver> driver_;
};

}  // namespace walsift
