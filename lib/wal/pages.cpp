#include "wal/pages.h"

#include "wal/slice_queue.h"

namespace walsift {

void for_each_page(const Archive& archive, const ReadOptions& options, ThreadPool& pool,
                   const std::function<bool(const WalPage&)>& visit) {
  const LineageView source{archive, options.lineage};
  SliceQueue slices(source, options, pool);
  for (Lsn lsn = round_down(options.start, kWalPageSize); lsn < options.end;) {
    const Slice& slice = *slices.at(lsn);
    if (slice.failure && slice.failure->fault != Fault::kMissingSegment) throw WalError(*slice.failure);
    if (source.record_start(lsn) > slice.filled) {
      lsn = archive.next_segment(options.lineage, lsn + 1).value_or(kMaxLsn);
      continue;
    }
    WalPage page{lsn, slice.file.extent.path, slice.header(lsn), std::nullopt, source.check_page(slice, lsn)};
    if (lsn.value % source.segment_size() == 0) page.segment = SegmentHeader::parse(slice.at(lsn));
    if (!visit(page)) return;
    lsn = lsn + kWalPageSize;
  }
}

}  // namespace walsift
