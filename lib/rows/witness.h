#pragma once

#include <deque>

#include "rows/decode.h"
#include "xact/wal_source.h"

namespace walsift {

inline std::uint32_t crc_of(RawRecord record) { return load<std::uint32_t>(record.data + 20); }

// Chooses the record that vouches for a position. A server that is put back to a disk snapshot writes the
// same LSNs again, on the same timeline; a record's CRC covers its content and its predecessor's place.
class Witnesses {
 public:
  explicit Witnesses(Witness last = {}) : last_(last) {}

  // A record that what was given out depends on.
  void take(RawRecord record) {
    if (record.lsn > last_.lsn) last_ = {record.lsn, crc_of(record)};
  }
  void take_checkpoint(const Record& record);
  // The last one taken or, if the WAL before `restart` takes that along, a checkpoint's record.
  Witness at(Lsn restart);
  // Forgets the records from `lsn` on, as a promotion has cut them off.
  void cut_off(Lsn lsn);

  // Throws unless the WAL has the witness, or no longer reaches back to it. `timeline` is that of the last
  // byte before `next`.
  void check(Lsn next, Timeline timeline, const WalSource& wal);

 private:
  Witness last_;
  std::deque<Witness> checkpoints_;
};

}  // namespace walsift
