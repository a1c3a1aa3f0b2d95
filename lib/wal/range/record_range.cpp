#include "wal/range/record_range.h"

#include <algorithm>

#include "pg/record/xact.h"
#include "wal/index/wal_index.h"

namespace walsift {
namespace {

// Without the padding, and without the rest of the segment that a SWITCH takes.
Lsn after_last_byte(RawRecord record, std::uint32_t segment_size) {
  if (record.is_switch()) return record.lsn + record.size();
  return {record.end(segment_size).value - (align_up(record.size(), 8) - record.size())};
}

}  // namespace

RecordRange::RecordRange(const Archive& archive, RangeOptions options, ThreadPool& pool)
    : archive_(archive), options_(std::move(options)), pool_(pool) {
  const WalSource wal{archive, options_.lineage, pool, ReadOptions{}.memory};
  const bool leaps = options_.since && archive.next_segment(wal.lineage, options_.start);
  open(leaps ? place_well_before(*options_.since, options_.start, options_.end, wal) : options_.start);
}

void RecordRange::open(Lsn start) {
  reader_.emplace(
      archive_,
      ReadOptions{
          .lineage = options_.lineage, .start = start, .end = options_.end, .polling = options_.polling},
      pool_);
}

void RecordRange::retry() { open(reader_->position()); }

RecordSpan RecordRange::next(std::size_t limit) {
  while (rest_.records.empty() && !finished_) {
    read_chunk();
    if (!rest_.chunk) break;
    apply_end();
    apply_times();
  }
  const RecordSpan span{rest_.chunk, rest_.records.first(std::min(limit, rest_.records.size()))};
  rest_.records = rest_.records.subspan(span.records.size());
  return span;
}

void RecordRange::read_chunk() {
  rest_ = {};
  try {
    rest_.chunk = reader_->next();
    if (rest_.chunk) rest_.records = rest_.chunk->records;
  } catch (const WalError& error) {
    if (!is_beyond_end(error)) throw;
    finished_ = true;
  }
}

bool RecordRange::is_beyond_end(const WalError& error) const {
  return error.lsn + RawRecord::kHeaderSize > options_.end;
}

const WalError* RecordRange::early_end() const {
  const std::optional<WalError>& found = reader_->end_of_wal();
  return finished_ || !found || is_beyond_end(*found) ? nullptr : &*found;
}

void RecordRange::cut_at(std::size_t count) {
  finished_ = finished_ || count < rest_.records.size();
  rest_.records = rest_.records.first(count);
}

// The reader stops at the first record that starts too late, so only the last one can be too long.
void RecordRange::apply_end() {
  if (after_last_byte(rest_.records.back(), archive_.identity().segment_size) > options_.end) {
    cut_at(rest_.records.size() - 1);
  }
}

void RecordRange::apply_times() {
  if (options_.until) cut_at(first_commit_from(*options_.until));
  if (options_.since) {
    rest_.records = rest_.records.subspan(first_commit_from(*options_.since));
    if (!rest_.records.empty()) options_.since.reset();
  }
}

// An index into the rest of the chunk, or its size.
std::size_t RecordRange::first_commit_from(Timestamp time) const {
  Record record;
  const auto found = std::ranges::find_if(rest_.records, [&](RawRecord raw_record) {
    if (raw_record.rmgr() != Rmgr::kTransaction || !is_commit(xact_op(raw_record.info()))) return false;
    try {
      record.decode(raw_record, *archive_.identity().major);
      return parse_xact_time(record) >= time;
    } catch (Error& error) {
      error.locate(place_text(rest_.chunk->file, raw_record.lsn));
      throw;
    }
  });
  return static_cast<std::size_t>(found - rest_.records.begin());
}

}  // namespace walsift
