// The unit of parallel reading, and the checks that need only a page's header.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "pg/record/record.h"
#include "storage/archive/archive.h"
#include "wal/index/run_summary.h"

namespace walsift {

// A place between records.
struct RecordBoundary {
  Lsn next;      // where a record is due; may be the start of a page
  Lsn previous;  // the record before it, or 0/0 if that is unknown
};

// Sound records that follow one another within a slice.
struct RecordRun {
  // The first place is kept for the record before the run, which may have begun in an earlier slice.
  std::vector<RawRecord> records;
  Buffer joined;  // that record's bytes
  Lsn begin, end;
  std::size_t count = 0;              // wanted or not
  Lsn first_link;                     // the record before the run, as the run's first record says
  Lsn last;                           // 0/0 if the run is empty
  std::optional<RunSummary> summary;  // if the slice asks for one
  std::shared_ptr<void> prepared;     // see ReadOptions::prepare
};

// Some pages of one segment. Their headers are kept apart, so that a record's bytes are contiguous however
// many pages it crosses. The rest of the long header counts as the first page's content.
struct Slice {
  static constexpr std::size_t kPageContent = kWalPageSize - WalPageHeader::kSize;

  Lsn begin, end;
  Lsn filled;    // the file gave the bytes before this; the rest of that page is zeros
  Lsn sound;     // the bytes before this are filled, and lie on pages whose headers are right
  Lsn limit;     // see SegmentFiles
  WalFile file;  // has no path if the segment is missing
  std::optional<WalError> failure;  // why the segment gave no bytes at all
  std::optional<WalError> flaw;     // see ReadOptions::observe_flaw
  bool summarised = false;          // whether its runs get summaries
  Buffer headers, content;
  std::deque<RecordRun> runs;  // the first is made ahead of time

  WalPageHeader header(Lsn lsn) const {
    return WalPageHeader::parse(headers.data() + (lsn - begin) / kWalPageSize * WalPageHeader::kSize);
  }
  // An LSN within a page's header stands for the page's first byte of content.
  std::size_t offset_of(Lsn lsn) const {
    const std::size_t in_page = std::max<std::size_t>(lsn.value % kWalPageSize, WalPageHeader::kSize);
    return (lsn - begin) / kWalPageSize * kPageContent + in_page - WalPageHeader::kSize;
  }
  const std::uint8_t* at(Lsn lsn) const { return content.data() + offset_of(lsn); }
};

// An archive as one lineage sees it.
struct LineageView {
  const Archive& archive;
  Lineage lineage;

  std::uint32_t segment_size() const { return archive.identity().segment_size; }
  // Where a record that is due at `lsn` starts: past the header, if a page begins there.
  Lsn record_start(Lsn lsn) const {
    if (lsn.value % kWalPageSize != 0) return lsn;
    return lsn + WalPageHeader::kSize + (lsn.value % segment_size() == 0 ? SegmentHeader::kSize : 0);
  }

  // Whether some history file says that a promotion ended the lineage's last timeline at `lsn`.
  bool is_left_at(Lsn lsn) const;

  // Nothing if the header of the page at `page` is right.
  std::optional<Fault> check_page(const Slice& slice, Lsn page) const;
  WalError page_error(const Slice& slice, Lsn page, Fault fault) const;
  // For the byte at `slice.filled`.
  WalError shortage_error(const Slice& slice) const;
  WalError error(Fault fault, const std::string& path, Lsn lsn, const std::string& cause) const;
  WalError missing_segment(Lsn lsn) const;
};

}  // namespace walsift
