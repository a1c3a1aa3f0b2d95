#include "rows/witness.h"

#include <fmt/core.h>

#include "rmgr/xlog.h"

namespace walsift {

void Witnesses::take_checkpoint(const Record& record) {
  if (record.rmgr() != Rmgr::kXlog || !is_checkpoint(xlog_op(record.info()))) return;
  if (checkpoints_.empty() || checkpoints_.back().lsn < record.lsn())
    checkpoints_.push_back({record.lsn(), crc_of(record.raw())});
}

Witness Witnesses::at(Lsn restart) {
  while (!checkpoints_.empty() && checkpoints_.front().lsn < restart) checkpoints_.pop_front();
  if (last_.lsn < restart && !checkpoints_.empty()) last_ = checkpoints_.front();
  return last_;
}

void Witnesses::cut_off(Lsn lsn) {
  std::erase_if(checkpoints_, [lsn](const Witness& checkpoint) { return checkpoint.lsn >= lsn; });
  if (last_.lsn >= lsn) last_ = {};
}

void Witnesses::check(Lsn next, Timeline timeline, const WalSource& wal) {
  const Witness witness = last_;
  if (witness.lsn == Lsn{} || wal.archive.unbroken_since(wal.lineage, next) > witness.lsn) return;
  // Past the position, a promotion may have cut it off and abandoned nothing.
  if (witness.lsn >= next && wal.lineage.timeline_at(witness.lsn) != timeline) return cut_off(next);
  RecordReader reader(wal.archive,
                      {.lineage = wal.lineage, .start = witness.lsn, .end = witness.lsn + 1, .memory = 0},
                      wal.pool);
  const auto chunk = reader.next();
  if (chunk && crc_of(chunk->records.front()) == witness.crc) return;
  const std::string place = place_text(wal.segment_name(witness.lsn), witness.lsn);
  if (!chunk && reader.end_of_wal()) {
    throw Error(
        place, "the WAL ends before this record, which an earlier run has read",
        "Add the WAL that it read. If the server was put back to an earlier state, export into another "
        "folder, from a new base backup.");
  }
  throw Error(place,
              "the WAL holds another record here than when it was exported: the server was put back to an "
              "earlier state, as from a disk snapshot, and went on in the same timeline",
              "The export has commits that the server has lost. Export into another folder, from a new base "
              "backup.");
}

}  // namespace walsift
