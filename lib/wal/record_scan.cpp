#include "wal/record_scan.h"

namespace walsift {
namespace {

constexpr std::size_t kPageContent = Slice::kPageContent;

// The LSN that follows `offset` bytes of content, which is before the next header if a page ends there.
Lsn lsn_after(const Slice& slice, std::size_t offset) {
  return slice.begin + offset + (offset + kPageContent - 1) / kPageContent * WalPageHeader::kSize;
}

bool page_continues(const Slice& slice, std::size_t page, std::size_t remaining) {
  const WalPageHeader header = WalPageHeader::parse(slice.headers.data() + page * WalPageHeader::kSize);
  if (remaining == 0) return !header.has(WalPageHeader::kContinuesRecord);
  return header.has(WalPageHeader::kContinuesRecord) && !header.has(WalPageHeader::kOverwritesRecord) &&
         header.remaining == remaining;
}

void sweep(const Slice& slice, const ReadOptions& options, Lsn from, RecordRun& run, auto&& note) {
  const std::uint8_t* const content = slice.content.data();
  const std::size_t size = slice.offset_of(slice.sound);
  const Lsn start = options.start, end = options.end;
  std::size_t offset = slice.offset_of(from);
  std::size_t next_page =
      (offset + kPageContent - 1) / kPageContent;  // the first whose header is not checked
  Lsn last;
  std::size_t count = 0;
  while (offset + RawRecord::kHeaderSize <= size) {
    if (offset == next_page * kPageContent && !page_continues(slice, next_page++, 0)) break;
    const RawRecord record{content + offset, slice.begin + offset + next_page * WalPageHeader::kSize};
    const std::size_t record_end = offset + record.size();
    if (record.size() < RawRecord::kHeaderSize || record_end > size || record.lsn >= end) break;
    while (next_page * kPageContent < record_end &&
           page_continues(slice, next_page, record_end - next_page * kPageContent)) {
      ++next_page;
    }
    if (next_page * kPageContent < record_end || !is_known(record.rmgr()) || record.is_switch()) break;
    if (record.previous() != last) [[unlikely]] {
      if (last.value != 0) break;
      run.first_link = record.previous();
    }
    if (!has_right_checksum(record)) break;
    if (options.rmgrs[static_cast<std::size_t>(record.rmgr())] && record.lsn >= start) {
      run.records.push_back(record);
    }
    note(record);
    last = record.lsn;
    ++count;
    offset = align_up(record_end, 8);
  }
  run.last = last;
  run.count = count;
  run.end = last.value == 0 ? from : lsn_after(slice, offset);
}

}  // namespace

void scan_records(const LineageView& source, const Slice& slice, const ReadOptions& options, Lsn from,
                  RecordRun& run) {
  run.records.resize(1);
  run.begin = run.end = from;
  run.last = {};
  run.count = 0;
  run.summary.reset();
  run.prepared.reset();
  if (from >= slice.sound) return;
  if (!slice.summarised) return sweep(slice, options, from, run, [](RawRecord) {});

  RunSummariser summariser(*source.archive.identity().major, slice.end - slice.begin);
  sweep(slice, options, from, run, [&](RawRecord record) { summariser.add(record); });
  if (run.count > 0)
    run.summary =
        summariser.finish({.previous = run.first_link, .last = run.last, .begin = from, .end = run.end});
}

std::optional<Lsn> predict_run(const LineageView& source, const Slice& slice) {
  const Lsn first = source.record_start(slice.begin);
  if (first + sizeof(std::uint32_t) > slice.sound) return std::nullopt;
  const WalPageHeader header = slice.header(slice.begin);
  const std::size_t size =
      header.has(WalPageHeader::kContinuesRecord) ? header.remaining : load<std::uint32_t>(slice.at(first));
  if (size == 0) return std::nullopt;
  return lsn_after(slice, slice.offset_of(first) + align_up(size, 8));
}

}  // namespace walsift
