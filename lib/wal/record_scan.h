// Frames and checks the records of a slice in one sweep, on any thread.
#pragma once

#include "base/crc32c.h"
#include "wal/reader.h"
#include "wal/slice.h"

namespace walsift {

inline constexpr std::size_t kRecordChecksumOffset = 20;

std::uint32_t record_checksum(RawRecord record, const auto& crc) {
  return crc({record.data + RawRecord::kHeaderSize, record.size() - RawRecord::kHeaderSize},
             {record.data, kRecordChecksumOffset});
}

inline std::uint32_t record_checksum(RawRecord record) { return record_checksum(record, crc32c); }
inline std::uint32_t stored_checksum(RawRecord record) {
  return load<std::uint32_t>(record.data + kRecordChecksumOffset);
}
inline bool has_right_checksum(RawRecord record) {
  return record_checksum(record) == stored_checksum(record);
}

constexpr bool is_known(Rmgr rmgr) { return rmgr <= Rmgr::kLogicalMessage || rmgr >= Rmgr{128}; }

// The fast path. It takes the records from `from` on for as long as all is in order, and says nothing about
// why it stopped: the end of the slice, a SWITCH and every kind of damage are the Framer's business.
void scan_records(const LineageView& source, const Slice& slice, const ReadOptions& options, Lsn from,
                  RecordRun& run);

// Where the Framer will probably be once it has read the first record that touches the slice.
std::optional<Lsn> predict_run(const LineageView& source, const Slice& slice);

}  // namespace walsift
