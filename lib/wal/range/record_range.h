// A range in records, for the commands that want them all. Its ends are found as it is read, since such a
// command may go on past damage or wait for more WAL.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "wal/reader.h"

namespace walsift {

struct RangeOptions {
  Lineage lineage;
  Lsn start;
  Lsn end = kMaxLsn;  // a record that reaches beyond it is left out
  // Each stands for the LSN of the first commit at or after that time.
  std::optional<Timestamp> since, until;
  bool polling = false;  // as in ReadOptions
};

// Consecutive records, kept alive.
struct RecordSpan {
  std::shared_ptr<const RecordChunk> chunk;
  std::span<const RawRecord> records;
};

// Every record within bounds of LSN and time. Whatever lies beyond the bounds, even damage, is of no concern.
class RecordRange {
 public:
  RecordRange(const Archive& archive, RangeOptions options, ThreadPool& pool);

  // At most `limit` records; none at the end of the range or of the WAL. Damage throws a WalError.
  RecordSpan next(std::size_t limit);

  // After a WalError: goes on at the next sound record, and gives its LSN if there is one.
  std::optional<Lsn> skip_damage() { return reader_->skip_damage(); }
  // After a WalError: tries the same place again.
  void retry();

  // If the WAL ended before the range did: what was found in place of a record.
  const WalError* early_end() const;

 private:
  void open(Lsn start);
  void read_chunk();
  bool is_beyond_end(const WalError& error) const;
  void cut_at(std::size_t count);
  void apply_end();
  void apply_times();
  std::size_t first_commit_from(Timestamp time) const;

  const Archive& archive_;
  RangeOptions options_;
  ThreadPool& pool_;
  std::optional<RecordReader> reader_;
  RecordSpan rest_;
  bool finished_ = false;
};

}  // namespace walsift
