// The beginnings and ends of transactions.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "inspect/txns/activity.h"
#include "pg/record/xact.h"
#include "pg/time.h"
#include "wal/index/wal_index.h"

namespace walsift {

// Follows every xid through the records, and reports each transaction as it ends. It keeps only open ones.
class TransactionTracker {
 public:
  using Report = std::function<void(Transaction&&)>;

  // `horizon` is that of the place where the records begin. Those that end before `start` are not reported.
  TransactionTracker(const WalSource& wal, FullXid horizon, Lsn start, CatalogFacts catalog, Report report)
      : wal_(wal), catalog_(catalog), report_(std::move(report)), start_(start), horizon_(horizon) {}

  void take(RawRecord raw_record);
  // Reports those that have not ended, the oldest first.
  void report_unended();

 private:
  struct Open {
    Lsn first_lsn = kMaxLsn;
    Timestamp begun_by = kTimestampInfinity;  // the first time that the WAL showed after its first record
    std::uint64_t size = 0;
    std::vector<Xid> subxids;
    Xid parent{};  // if the WAL has told it
    Activity activity;
  };
  struct Prepared {
    std::string gid;
    Lsn lsn;
    Timestamp time;
    std::vector<RelFile> files_to_drop;
  };

  Open& open(Xid xid);
  Open& count(Xid xid, RawRecord raw_record);
  void fold(Xid subxid, Open& top);
  void fold_all(Packed<Xid> subxids, Open& top);
  void note_time(Timestamp time);

  void take_xact(const Record& record);
  void take_end(const Record& record);
  void take_prepare(const Record& record);
  void take_xlog(const Record& record);
  void take_running(const Record& record);
  void note_shared_row(const Record& record);
  void abandon(Lsn lsn, const std::function<bool(Xid)>& is_gone);

  std::vector<Xid> top_level_xids(const std::function<bool(Xid)>& is_wanted);
  bool is_partial(Xid xid) const;
  void finish(Xid xid, Transaction transaction, std::span<const RelFile> dropped);

  const WalSource& wal_;
  CatalogFacts catalog_;
  Report report_;
  Lsn start_;
  FullXid horizon_;
  bool past_horizon_ =
      false;  // no xid below it is running any more, so none can be taken for one after a wrap
  Record record_;

  std::unordered_map<Xid, Open> open_;
  Xid last_xid_{};
  Open* last_open_ = nullptr;
  std::unordered_map<Xid, Prepared> prepared_;
  std::vector<Xid> untimed_;  // opened since the last time that the WAL showed
  Timestamp latest_time_ = kTimestampMinusInfinity;

  // Until the first list of running transactions, which may name some that ended just before it.
  std::optional<std::unordered_set<Xid>> ended_early_{std::in_place};
  // The last in-place update of each row of the shared catalogs, by file number and address.
  std::map<std::pair<Oid, Tid>, Lsn> overwritten_;
};

}  // namespace walsift
