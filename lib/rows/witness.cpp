#include "rows/witness.h"

#include <fmt/core.h>

namespace walsift {
namespace {

void check_mark(const Witness::Mark& mark, const WalSource& wal) {
  RecordReader reader(
      wal.archive, {.lineage = wal.lineage, .start = mark.lsn, .end = mark.lsn + 1, .memory = 0}, wal.pool);
  const auto chunk = reader.next();
  if (chunk && crc_of(chunk->records.front()) == mark.crc) return;
  const std::string place = place_text(wal.segment_name(mark.lsn), mark.lsn);
  if (!chunk && reader.end_of_wal()) {
    throw Error(
        place, "the WAL ends before this record, which an earlier run has read",
        "Add the WAL that it read. If the server was put back to an earlier state, begin anew from a new "
        "base backup, with another folder or state file.");
  }
  throw Error(place,
              "the WAL holds another record here than when it was last read: the server was put back to an "
              "earlier state, as from a disk snapshot, and went on in the same timeline",
              "The output has commits that the server has lost. Begin anew from a new base backup, with "
              "another folder or state file.");
}

}  // namespace

void Witnesses::take_checkpoint(RawRecord record) {
  if (checkpoints_.empty() || checkpoints_.back().lsn < record.lsn)
    checkpoints_.push_back({record.lsn, crc_of(record)});
}

const Witness& Witnesses::at(Lsn restart) {
  while (!checkpoints_.empty() && checkpoints_.front().lsn < restart) checkpoints_.pop_front();
  if (witness_.last.lsn >= restart) {
    witness_.checkpoint = {};
  } else if (!checkpoints_.empty()) {
    witness_.checkpoint = checkpoints_.front();
  }
  return witness_;
}

void Witnesses::cut_off(Lsn lsn) {
  std::erase_if(checkpoints_, [lsn](const Witness::Mark& checkpoint) { return checkpoint.lsn >= lsn; });
  for (Witness::Mark* const mark : {&witness_.last, &witness_.checkpoint}) {
    if (mark->lsn >= lsn) *mark = {};
  }
}

void Witnesses::check(Lsn next, Timeline timeline, const WalSource& wal) {
  for (const Witness::Mark mark : {witness_.last, witness_.checkpoint}) {
    if (mark.lsn == Lsn{} || wal.archive.unbroken_since(wal.lineage, next) > mark.lsn) continue;
    // Past the position, a promotion may have cut it off and abandoned nothing.
    if (mark.lsn >= next && wal.lineage.timeline_at(mark.lsn) != timeline) return cut_off(mark.lsn);
    check_mark(mark, wal);
  }
}

}  // namespace walsift
