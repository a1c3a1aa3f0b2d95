// Turns one database's records into committed transactions. It knows no catalog; the handler says which files
// matter, so that every pass over the WAL is a run of this class.
#pragma once

#include <deque>
#include <unordered_set>

#include "pg/record/xact.h"
#include "redo/change_log.h"
#include "redo/pages/heap_redo.h"
#include "redo/values/large_values.h"
#include "wal/index/wal_index.h"

namespace walsift {

class RecordFeed;

// What is done with a file's records.
enum class FileRole : std::uint8_t {
  kSkip,
  kRows,          // its changes wait for their commit
  kCatalog,       // the same, and the transaction is marked
  kToast,         // its chunks are stored
  kLastingToast,  // and outlast the run
  kUnknown,       // made by a transaction that is still open, so it may hold rows or chunks
};

struct CommittedTransaction {
  FullXid xid;
  Lsn lsn;
  RawRecord raw;
  const XactEnd& record;
  bool partial;              // it may have changes before the WAL that was read
  bool changes_catalog;      // it changed a file of FileRole::kCatalog
  bool lacks_catalog_tuple;  // and some tuple of that is unknown
  ChangeCursor changes;      // with its subtransactions', in WAL order
};

class ScanHandler {
 public:
  virtual ~ScanHandler() = default;

  // The answer is remembered until Scanner::forget_roles. It is asked up to a few megabytes early, but never
  // before an earlier record that can change it: see the barriers of HeapRedo.
  virtual FileRole role(LocalFile file) = 0;
  // Not called for a transaction that is known to be another database's.
  virtual void commit(CommittedTransaction& transaction) = 0;
  // Every XLOG, Storage, Standby, RelMap, Database and MultiXact record, and aborts and prepares.
  virtual void observe(const Record& /*record*/) {}
  // With ScanOptions::messages: a logical message of this database that needs no commit.
  virtual void lone_message(const Record& /*record*/) {}
  // A page of a FileRole::kRows file was replaced by an image, with no change logged.
  virtual void overwrite(const Record& /*record*/, LocalFile /*file*/) {}
  // The records that change pages of the catalogs that all databases share.
  virtual void observe_shared(const Record& /*record*/) {}
  // For every transaction of any database, and before `commit`.
  virtual void ended(const XactEnd& /*end*/, Lsn /*lsn*/, bool /*committed*/) {}
  // Between chunks of records.
  virtual void pause() {}
};

struct ScanOptions {
  StartPoint start;
  FullXid near_xid{};            // gives the epoch until a checkpoint does
  LargeValues* toast = nullptr;  // without one, chunks are not kept
  Lsn lasting_from;              // before this, FileRole::kLastingToast counts as kToast
  // Pages unchanged since a redo point are forgotten, as their next change logs them again. That can fail
  // after a promotion and when full_page_writes goes off. So none are, at redo points up to this LSN.
  Lsn keep_pages_until;
  Lsn end = kMaxLsn;               // no `run` goes further
  bool spares_memory = false;      // rows are left out that will probably not be needed; see Keeping
  bool copied_rows = false;        // whether transactions get PendingChange::Kind::kCopiedRow
  bool messages = false;           // and logical messages
  bool polling = false;            // see ReadOptions
  bool skips_idle_ends = false;    // the same
  RecordFeed* feed = nullptr;      // `run` takes from it what it has
  Lsn wal_reaches;                 // so far at least, even if the feed has yet to see that
  std::optional<RedoSizes> sizes;  // by default, what suits the threads and the memory
};

// The handler is called on the calling thread, in WAL order.
class Scanner : RedoListener {
 public:
  // It adds the moves that it meets to `placement`.
  Scanner(const WalSource& wal, DatabaseLocation& placement, const ScanOptions& options,
          ScanHandler& handler);

  // Goes on up to `end`, or to the end of the WAL.
  void run(Lsn end);
  // For a caller with a reader of its own. The records lie at or after `position`, and the handler may hear
  // of them only in a later call, at the latest in `drain`.
  void feed(const std::shared_ptr<const RecordChunk>& chunk);
  void drain() { redo_.drain(); }
  // Makes `run` return after the current record, for good.
  void stop() { redo_.stop(); }
  // The same at once. A commit that is being handled stays open, so its large values stay in the store.
  void halt();
  void forget_roles();

  Lsn position() const { return std::max(redo_.position(), passed_); }
  // From where another run would see all the changes of the transactions that are open, and the pages they
  // need.
  StartPoint restart_point();
  FullXid near_xid() const { return near_xid_; }
  bool has_forgotten_pages() const { return has_forgotten_pages_; }
  bool has_left_out_pages() const { return redo_.has_left_out_pages(); }

 private:
  FileUse use_of(const TouchedFile& file, Lsn lsn) override;
  void take_record(const Record& record) override;
  void take_changes(const FileUse& use, TupleChange::Kind kind, Xid xid,
                    std::span<PendingChange> changes) override;
  void take_image(const FileUse& use, const Record& record, const PendingChange& image) override;
  void pause() override;
  EditForecast forecast(const ForecastRequest& request) override;

  void read_alone(Lsn end);
  bool take_from_feed(Lsn end);

  void take_xlog(const Record& record);
  void take_xact(const Record& record);
  void take_storage(const Record& record);
  void take_database(const Record& record);
  void take_checkpoint(const Record& record);
  void take_message(const Record& record);

  const FileUse& own_file(const RelFile& file, Lsn lsn);
  void take_unfollowed(const Record& record);
  bool is_below_horizon(Xid xid) const;
  void log_rows(FileRole role, TupleChange::Kind kind, Xid xid, std::span<PendingChange> changes);
  void log_copied_page(const Record& record, const PendingChange& image);
  void store_chunk(FileRole role, TupleChange::Kind kind, Xid xid, const PendingChange& change);
  Shelf shelf_for(FileRole role, Lsn lsn) const;

  void end_transaction(const Record& record, bool committed);
  void pass_on_values(const XactEnd& end, Lsn lsn, bool committed);
  void close(const ChangeLog& log, bool committed, Packed<Xid> subxids = {});
  void forget_file(const RelFile& file, Lsn lsn, bool dropped);
  void abandon_unless(const std::function<bool(const ChangeLog&)>& survives);

  const WalSource& wal_;
  DatabaseLocation& placement_;
  ScanOptions options_;
  ScanHandler& handler_;

  std::optional<RecordReader> reader_;
  Lsn reader_end_;
  Lsn passed_;  // with a feed: the database has no further record before this
  FullXid near_xid_;
  bool halted_ = false;
  bool full_page_writes_ = true;
  bool has_forgotten_pages_ = false;
  std::deque<Lsn> redo_points_;
  std::optional<DatabaseLocation::Move> pending_move_;
  std::map<LocalFile, Xid> copies_;       // of TOAST files, and who is making each
  std::pair<RelFile, Xid> last_created_;  // in this database
  std::unordered_set<Xid> foreign_xids_;  // below the horizon, and seen in another database

  std::unordered_map<RelFile, FileUse> files_;  // of this database, with their roles as tags

  OpenTransactions open_;
  std::vector<ChangeLog*> ending_;
  HeapRedo redo_;
};

}  // namespace walsift
