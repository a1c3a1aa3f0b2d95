// The one way to the records of an archive: checked, and in order.
#pragma once

#include <bitset>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/thread_pool.h"
#include "pg/record/record.h"
#include "storage/archive/archive.h"

namespace walsift {

// Consecutive records, and the memory that they lie in.
struct RecordChunk {
  std::span<const RawRecord> records;
  std::string file;                        // where they start, for messages
  mutable std::shared_ptr<void> prepared;  // see ReadOptions::prepare; it is for one taker
};

// A file that the first block of some records lies in.
struct TouchedFile {
  RelFile file;
  Xid oldest_writer{}, newest_writer{};  // 0 if none of those records has an xid
};

struct ReadOptions {
  Lineage lineage;
  // Gives the records that start at or after `start` and before `end`. Neither need be a record's boundary.
  Lsn start;
  Lsn end = kMaxLsn;
  // Records of other resource managers are checked all the same, but not handed out.
  std::bitset<256> rmgrs = std::bitset<256>().set();
  // Bounds what is read ahead, which is about a segment for each thread if they are compressed.
  std::size_t memory = std::size_t{512} << 20;
  // For reading the end of the WAL again and again: looks only a little way past it for signs of damage, and
  // allows that the newest file is still being copied. See also AwaitedSegment::wait_from.
  bool polling = false;
  // Also holds against a file what no record needs: that it is cut off after a SWITCH.
  bool whole_files = false;
  // Told of every record, wanted or not: one record, and then how many follow it up to the one at `last`.
  // Those all start in the same segment.
  std::function<void(Lsn first, std::size_t more, Lsn last)> observe;
  // Told, perhaps more than once, of what is wrong with a file but costs no record: it is too long, or it is
  // the worse of two copies.
  std::function<void(const WalError&)> observe_flaw;
  // Adds what is read to the archive's index.
  bool indexes = false;
  // With `indexes`, the records of files for which this says false may be left out, and unread if the index
  // knows them. All records without a block still come. Only `next` asks, about the records that follow those
  // it has handed out, and it asks again after each record that can give a file another owner.
  std::function<bool(const TouchedFile&, Lsn)> follows;
  // With `follows`, a commit or abort that has nothing to say but its xid may be left out too, if no record
  // of its transaction has been handed out.
  bool skips_idle_ends = false;
  // May be called on any thread with records that were just read, while they are in that core's cache. If a
  // chunk then ends with those, it has the result.
  std::function<std::shared_ptr<void>(std::span<const RawRecord>)> prepare;
};

// Reads, inflates, frames and checks segments in parallel, and hands their records out in order.
class RecordReader {
 public:
  RecordReader(const Archive& archive, ReadOptions options, ThreadPool& pool);
  ~RecordReader();

  // Null at the end of the range or of the WAL. Damage, and a missing segment that later ones follow, throw
  // a WalError once every sound record before them has been handed out. A chunk is never empty.
  // After the end of the WAL, a further call looks whether it has grown.
  std::shared_ptr<const RecordChunk> next();

  // After a WalError: moves on to the next sound record and gives its LSN, if the range has one.
  std::optional<Lsn> skip_damage();

  // Every record that starts before this has been handed out, and a new reader can go on from here.
  Lsn position() const;
  // The last record that was read, whether or not it was handed out.
  std::optional<Lsn> last_record() const;

  // If `next` gave null at the end of the WAL rather than of the range: what it found in place of a record.
  const std::optional<WalError>& end_of_wal() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace walsift
