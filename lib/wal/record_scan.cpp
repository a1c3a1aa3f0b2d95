#include "wal/record_scan.h"

#include "base/crc32c_inline.h"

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

// Checks the header of each page that a sweep enters against the record that enters it. Offsets are of
// content.
class PageTrail {
 public:
  PageTrail(const Slice& slice, std::size_t offset)
      : slice_(slice),
        next_page_((offset + kPageContent - 1) / kPageContent),
        page_end_(next_page_ * kPageContent),
        origin_(slice.begin + next_page_ * WalPageHeader::kSize) {}

  bool admits_start(std::size_t offset) { return offset != page_end_ || enter_page(0); }
  bool admits_end(std::size_t offset) {
    while (page_end_ < offset) [[unlikely]] {
      if (!enter_page(offset - page_end_)) return false;
    }
    return true;
  }
  // Of a byte on the page that was entered last.
  Lsn lsn_of(std::size_t offset) const { return origin_ + offset; }

 private:
  bool enter_page(std::size_t remaining) {
    if (!page_continues(slice_, next_page_, remaining)) return false;
    ++next_page_;
    page_end_ += kPageContent;
    origin_ = origin_ + WalPageHeader::kSize;
    return true;
  }

  const Slice& slice_;
  std::size_t next_page_, page_end_;
  Lsn origin_;
};

void sweep(const Slice& slice, const ReadOptions& options, Lsn from, RecordRun& run, const auto& crc,
           const auto& note) {
  const std::uint8_t* const content = slice.content.data();
  const std::size_t size = slice.offset_of(slice.sound);
  std::size_t offset = slice.offset_of(from);
  PageTrail pages(slice, offset);
  Lsn last;
  std::size_t count = 0;
  while (offset + RawRecord::kHeaderSize <= size) {
    if (!pages.admits_start(offset)) break;
    const RawRecord record{content + offset, pages.lsn_of(offset)};
    const std::size_t record_end = offset + record.size();
    if (record.size() < RawRecord::kHeaderSize || record_end > size || record.lsn >= options.end) break;
    if (!pages.admits_end(record_end) || !is_known(record.rmgr()) || record.is_switch()) break;
    if (record.previous() != last) [[unlikely]] {
      if (last.value != 0) break;
      run.first_link = record.previous();
    }
    if (record_checksum(record, crc) != stored_checksum(record)) break;
    if (options.rmgrs[static_cast<std::size_t>(record.rmgr())] && record.lsn >= options.start)
      run.records.emplace_back(record.data, record.lsn);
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
  if (!slice.summarised)
    return with_inline_crc32c(
        [&](const auto& crc) { sweep(slice, options, from, run, crc, [](RawRecord) {}); });

  RunSummariser summariser(*source.archive.identity().major, slice.end - slice.begin);
  with_inline_crc32c([&](const auto& crc) {
    sweep(slice, options, from, run, crc, [&](RawRecord record) { summariser.add(record); });
  });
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
