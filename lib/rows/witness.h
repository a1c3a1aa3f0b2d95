// Shows that the WAL is still the one that led to a position.
#pragma once

#include <deque>

#include "rows/decode.h"
#include "wal/wal_source.h"

namespace walsift {

inline std::uint32_t crc_of(RawRecord record) { return load<std::uint32_t>(record.data + 20); }

// Chooses the records that vouch for a position. A server that is put back to a disk snapshot writes the
// same LSNs again, on the same timeline; a record's CRC covers its content and its predecessor's place.
class Witnesses {
 public:
  explicit Witnesses(Witness witness = {}) : witness_(witness) {}

  // A record that what was given out depends on.
  void take(RawRecord record) {
    if (record.lsn > witness_.last.lsn) witness_.last = {record.lsn, crc_of(record)};
  }
  void take_checkpoint(RawRecord record);
  const Witness& at(Lsn restart);
  // Forgets the records from `lsn` on, as a promotion has cut them off.
  void cut_off(Lsn lsn);

  // Throws unless the WAL has the witness, or no longer reaches back to it. `timeline` is that of the last
  // byte before `next`.
  void check(Lsn next, Timeline timeline, const WalSource& wal);

 private:
  Witness witness_;
  std::deque<Witness::Mark> checkpoints_;
};

}  // namespace walsift
