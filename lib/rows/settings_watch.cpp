#include "rows/settings_watch.h"

#include "pg/record/xlog.h"

namespace walsift {
namespace {

// Before 17, a checkpoint shows the level only by leaving out the oldest active xid.
std::optional<WalLevel> wal_level_in(const Record& record) {
  const XlogOp op = xlog_op(record.info());
  if (op == XlogOp::kParameterChange) return parse_parameter_change(record).wal_level;
  if (op != XlogOp::kCheckpointOnline) return std::nullopt;
  return parse_checkpoint(record).oldest_active_xid == Xid{} ? WalLevel::kMinimal : WalLevel::kReplica;
}

bool shows_page_writes_off(const Record& record) {
  const XlogOp op = xlog_op(record.info());
  return (op == XlogOp::kFpwChange && !parse_fpw_change(record)) ||
         (is_checkpoint(op) && !parse_checkpoint(record).full_page_writes);
}

}  // namespace

void SettingsWatch::observe(const Record& record, bool in_range) {
  if (record.rmgr() != Rmgr::kXlog) return;
  if (shows_page_writes_off(record)) {
    summary_.warn("full_page_writes was off, so the WAL may lack the old rows of updates and deletes");
  }
  const std::optional<WalLevel> level = wal_level_in(record);
  if (!level) return;
  minimal_ = level == WalLevel::kMinimal;
  if (!in_range) return;
  check(record.lsn());
  reported_ = minimal_;
}

void SettingsWatch::report(Lsn lsn) {
  emitter_.begin({.lsn = lsn});
  emitter_.gap(nullptr, lsn,
               "wal_level was minimal, at which bulk loads and rewrites leave no rows in the WAL",
               "Set wal_level to replica, and start anew from a later base backup.");
  emitter_.end();
  reported_ = true;
}

}  // namespace walsift
