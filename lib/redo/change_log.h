// What open transactions have done so far, within a memory budget.
//
// A young transaction borrows its changes from the blocks that redo put them in. One that would keep too many
// blocks alive gets copies instead, and copies go to disk when they outgrow the budget.
//
// A record does not say whose subtransaction wrote it, so each subtransaction starts a log of its own. After
// every 64 of them PostgreSQL logs whose they are. Their parent's log then adopts their changes, each marked
// with its xid, and the commit record tells which of those count.
#pragma once

#include <list>
#include <vector>

#include "base/flat_map.h"
#include "base/prefetch.h"
#include "base/spill_file.h"
#include "pg/record/packed.h"
#include "redo/pending_change.h"
#include "redo/values/toast_store.h"

namespace walsift {

// Changes in WAL order: first the copies, then the borrowed ones.
struct ChangeList {
  struct Block {
    Lsn first;
    Buffer bytes;  // empty while it is spilled
    SpillFile::Extent spilled;
  };
  // Neighbours in one ChangeBlock.
  struct Loan {
    const PendingChange *begin, *end;
  };

  std::vector<Block> blocks;
  std::vector<Loan> loans;
  std::size_t size = 0;  // as copies with no padding, so that it is the same if they are borrowed

  bool empty() const { return size == 0; }
};

struct ChangeLogMarks {
  Xid xid{};
  Lsn first = kMaxLsn;
  Lsn speculation;      // of the insert that awaits its confirmation
  bool copies = false;  // rather than borrows
  bool prepared = false;
  bool changes_catalog = false;
  bool lacks_catalog_tuple = false;
};

// Of one transaction or subtransaction.
struct ChangeLog : ChangeLogMarks {
  // Consecutive value ids.
  struct ToastRun {
    ToastKey first;
    std::uint32_t count = 0;
    Xid subxid{};  // if it was adopted
  };

  ChangeList own, adopted;
  std::vector<Xid> last_assigned;  // the subtransactions that may have gone on since their adoption
  std::vector<ToastRun> toast_added, toast_removed;
};

void add_to_runs(std::vector<ChangeLog::ToastRun>& runs, ToastKey key);
// `subxids` are in the order of their making, as in a commit record.
bool has_subxid(Packed<Xid> subxids, Xid xid);

class OpenTransactions {
 public:
  // `budget` is for the copies. The blocks that are borrowed from take up to half as much again.
  explicit OpenTransactions(std::size_t budget) : budget_(budget) {}
  OpenTransactions(const OpenTransactions&) = delete;
  OpenTransactions& operator=(const OpenTransactions&) = delete;

  // `lsn` never goes back.
  ChangeLog& open(Xid xid, Lsn lsn) {
    if (last_ == nullptr || xid != last_->xid) [[unlikely]] {
      switch_to(xid, lsn);
    }
    return *last_;
  }
  ChangeLog* find(Xid xid);
  // Changes that name a block must lie in it, and all name the same.
  void append(ChangeLog& log, std::span<const PendingChange> changes);
  void append(ChangeLog& log, const PendingChange& change) { append(log, std::span(&change, 1)); }
  void adopt(Xid top, Packed<Xid> subxids, Lsn lsn);
  void close(Xid xid);
  // Lets go of the blocks that no log needs, and of those that the oldest need if there are too many.
  void return_blocks();

  std::vector<Xid> xids() const;
  // kMaxLsn if none is open.
  Lsn oldest() const { return logs_.empty() ? kMaxLsn : logs_.front().first; }

 private:
  friend class ChangeCursor;
  using Logs = std::list<ChangeLog>;

  void switch_to(Xid xid, Lsn lsn);
  void copy(ChangeList& list, const PendingChange& change, Xid xid);
  void copy_loans(ChangeLog& log);
  void end_loans(ChangeList& list);
  void start_block(ChangeList& list, Lsn first);
  void release(Buffer& bytes);
  void clear(ChangeList& list);
  void spill_if_full();

  std::size_t budget_;
  std::size_t memory_ = 0;         // of the copies
  Logs logs_;                      // by their `first`
  FlatMap<Logs::iterator> index_;  // by xid
  ChangeLog* last_ = nullptr;
  std::vector<std::shared_ptr<const ChangeBlock>> held_;
  std::size_t needed_blocks_ = 0;  // of those, the ones with a loan
  Logs spare_logs_;
  std::vector<Buffer> spare_blocks_;
  SpillFile spill_file_;
};

// Merges logs into WAL order. They must not change meanwhile.
class ChangeCursor {
 public:
  // Of adopted changes it gives those of `subxids`.
  ChangeCursor(const OpenTransactions& owner, std::span<ChangeLog* const> logs, Packed<Xid> subxids = {});

  // Null at the end. The change lives until the next call.
  const PendingChange* next() {
    constexpr std::ptrdiff_t kPrefetched = 8;
    ChangeList::Loan& loan = current_.loan;
    if (loan.end - loan.begin > kPrefetched) prefetch_line(loan.begin + kPrefetched);
    return loan.begin != loan.end && waiting_.empty() ? loan.begin++ : find_next();
  }
  // The same for as many as lie side by side. Empty at the end.
  std::span<const PendingChange> next_run() {
    const PendingChange* const first = next();
    if (first == nullptr) return {};
    if (first == &change_ || !waiting_.empty()) return {first, 1};
    current_.loan.begin = current_.loan.end;
    return {first, current_.loan.end};
  }
  // Whose log the last change was in.
  Xid xid() const { return current_.xid; }

 private:
  struct Stream {
    const ChangeList* list = nullptr;
    Xid xid{};
    bool is_adopted = false;
    std::size_t next_block = 0, next_loan = 0;
    Bytes rest;               // of the current block
    ChangeList::Loan loan{};  // the rest of the current one
    Buffer loaded;

    Lsn lsn() const;  // of its next change; kMaxLsn if there is none
  };

  const PendingChange* find_next();
  bool switch_stream();

  const SpillFile& spill_file_;
  Packed<Xid> subxids_;
  Stream current_;
  std::vector<Stream> waiting_;  // a heap, the earliest first
  PendingChange change_;
};

}  // namespace walsift
