#pragma once

#include <unordered_map>
#include <vector>

#include "base/spill_file.h"
#include "redo/database_location.h"
#include "redo/values/toast_store.h"

namespace walsift {

// A change as it waits for its transaction's end. Whose file it is gets decided only then.
struct PendingChange {
  enum class Kind : std::uint8_t {
    kInsert,
    kUpdate,
    kDelete,
    kEmptyFile,   // the file was cut to no blocks
    kCopiedPage,  // a whole page was written into a new file
    kCopiedRow,   // a live tuple of that page
  };

  Lsn lsn;
  LocalFile file;
  Tid old_tid, new_tid;
  Kind kind{};
  std::uint16_t index = 0;
  Bytes before, after;  // as in TupleChange

  bool lacks_tuple() const {
    return (before.empty() && (kind == Kind::kUpdate || kind == Kind::kDelete)) ||
           (after.empty() && (kind == Kind::kUpdate || kind == Kind::kInsert));
  }
};

// What one transaction or subtransaction has done so far.
struct ChangeLog {
  struct Block {
    Lsn first;
    Buffer bytes;  // empty while it is spilled
    SpillFile::Extent spilled;
  };
  // Consecutive value ids.
  struct ToastRun {
    ToastKey first;
    std::uint32_t count = 0;
  };

  Lsn first = kMaxLsn;
  std::vector<Block> blocks;
  std::vector<ToastRun> toast_added, toast_removed;
  Lsn speculation;  // of the insert that awaits its confirmation
  bool prepared = false;
  bool changes_catalog = false;
  bool lacks_catalog_tuple = false;
};

void add_to_runs(std::vector<ChangeLog::ToastRun>& runs, ToastKey key);

// The logs of all open transactions, within a memory budget. Subtransactions have logs of their own, since
// WAL tells whose they are only at the end.
class OpenTransactions {
 public:
  explicit OpenTransactions(std::size_t budget) : budget_(budget) {}

  ChangeLog& open(Xid xid, Lsn lsn) {
    if (last_ == nullptr || xid != last_xid_) [[unlikely]] {
      switch_to(xid, lsn);
    }
    return *last_;
  }
  ChangeLog* find(Xid xid);
  void append(ChangeLog& log, const PendingChange& change);
  void close(Xid xid);

  std::vector<Xid> xids() const;
  Lsn oldest() const;  // kMaxLsn if none is open

 private:
  friend class ChangeCursor;
  using Logs = std::unordered_map<Xid, ChangeLog>;

  void switch_to(Xid xid, Lsn lsn);
  void start_block(ChangeLog& log, Lsn first);
  void release(Buffer& bytes);
  void spill();

  std::size_t budget_;
  std::size_t memory_ = 0;  // of the blocks
  Logs logs_;
  Xid last_xid_{};
  ChangeLog* last_ = nullptr;
  std::vector<Logs::node_type> spare_logs_;
  std::vector<Buffer> spare_blocks_;
  SpillFile spill_file_;
};

// Merges logs into WAL order. They must not change meanwhile.
class ChangeCursor {
 public:
  ChangeCursor(const OpenTransactions& owner, std::span<ChangeLog* const> logs);

  // Null at the end. The change lives until the next call.
  const PendingChange* next();

 private:
  struct Stream {
    const ChangeLog* log = nullptr;
    std::size_t next_block = 0;
    Bytes rest;  // of the current block
    Buffer loaded;

    Lsn lsn() const;  // of its next change; kMaxLsn if there is none
  };

  bool switch_stream();

  const SpillFile& spill_file_;
  Stream current_;
  std::vector<Stream> waiting_;  // a heap, the earliest first
  PendingChange change_;
};

}  // namespace walsift
