#pragma once

#include <deque>
#include <unordered_set>

#include "pg/record/xact.h"
#include "redo/change_log.h"
#include "redo/pages/heap_replay.h"
#include "redo/values/large_values.h"
#include "wal/index/wal_index.h"

namespace walsift {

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

  // The answer is remembered until Scanner::forget_roles.
  virtual FileRole role(LocalFile file) = 0;
  // Not called for a transaction that is known to be another database's.
  virtual void commit(CommittedTransaction& transaction) = 0;
  // Every XLOG, Storage, Standby, RelMap, Database and MultiXact record, and aborts and prepares.
  virtual void observe(const Record& /*record*/) {}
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
  bool limits_appends = false;  // see HeapReplay::limit_appends
  bool copied_rows = false;     // whether transactions get PendingChange::Kind::kCopiedRow
  bool polling = false;         // see ReadOptions
};

// The ordered stage: it turns one database's records into committed transactions. It knows no catalog; the
// handler says which files matter, so that every pass over the WAL is a run of this class.
class Scanner {
 public:
  // It adds the moves that it meets to `placement`.
  Scanner(const WalSource& wal, DatabaseLocation& placement, const ScanOptions& options,
          ScanHandler& handler);

  // Goes on up to `end`, or to the end of the WAL.
  void run(Lsn end);
  // Makes `run` return after the current record, for good.
  void stop() { stopped_ = true; }
  // The same at once. A commit that is being handled stays open, so its large values stay in the store.
  void halt() { stopped_ = halted_ = true; }
  void forget_roles();

  Lsn position() const { return position_; }
  // From where another run would see all the changes of the transactions that are open, and the pages they
  // need.
  StartPoint restart_point();
  FullXid near_xid() const { return near_xid_; }
  bool has_forgotten_pages() const { return has_forgotten_pages_; }
  bool has_left_out_pages() const { return replay_.has_left_out_pages(); }

 private:
  struct FileState {
    LocalFile file;
    FileRole role = FileRole::kSkip;
    PageStore::FilePages* pages = nullptr;
  };

  bool is_surely_skipped(RawRecord record);
  void take(const Record& record);
  void take_blocks(const Record& record);
  void take_xlog(const Record& record);
  void take_xact(const Record& record);
  void take_storage(const Record& record);
  void take_database(const Record& record);
  void take_checkpoint(const Record& record);

  const FileState& file_state(const RelFile& file, Lsn lsn) {
    return last_state_ != nullptr && file == last_file_ ? *last_state_ : find_file_state(file, lsn);
  }
  const FileState& find_file_state(const RelFile& file, Lsn lsn);
  void log_rows(const Record& record, const FileState& state, const TupleChange& change);
  void log_copied_page(const Record& record, LocalFile file, const TupleChange& change);
  void store_chunks(const Record& record, const FileState& state, const TupleChange& change);

  void end_transaction(const Record& record, bool committed);
  void pass_on_values(const XactEnd& end, Lsn lsn, bool committed);
  void close(Xid xid, bool committed);
  void forget_file(const RelFile& file, Lsn lsn, bool dropped);
  void abandon_unless(const std::function<bool(Xid, const ChangeLog&)>& survives);

  const WalSource& wal_;
  DatabaseLocation& placement_;
  ScanOptions options_;
  ScanHandler& handler_;

  std::optional<RecordReader> reader_;
  Lsn reader_end_;
  Lsn position_;
  FullXid near_xid_;
  bool stopped_ = false, halted_ = false;
  bool full_page_writes_ = true;
  bool has_forgotten_pages_ = false;
  std::deque<Lsn> redo_points_;
  std::optional<DatabaseLocation::Move> pending_move_;
  std::map<LocalFile, Xid> copies_;       // of TOAST files, and who is making each
  std::pair<RelFile, Xid> last_created_;  // in this database
  std::unordered_set<Xid> foreign_xids_;  // below the horizon, and seen in another database

  std::unordered_map<RelFile, FileState> files_;
  RelFile last_file_;
  const FileState* last_state_ = nullptr;

  PageStore pages_;
  HeapReplay replay_{pages_};
  OpenTransactions open_;
  std::vector<ChangeLog*> ending_;
};

}  // namespace walsift
