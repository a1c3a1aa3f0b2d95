#include "wal/slice.h"

#include <fmt/core.h>

namespace walsift {
namespace {

const char* remedy_for(Fault fault) {
  switch (fault) {
    case Fault::kMissingSegment:
      return "Add the segment, from another archive or a server's pg_wal, or read the ranges on either side "
             "of "
             "it apart. `walsift verify` shows all that is missing.";
    case Fault::kForeignSystem:
      return "Two clusters archive to the same place. Put this cluster's own copy of the segment back.";
    case Fault::kConflictingCopies: return "Move away the copy that does not belong to this history.";
    case Fault::kBadLink:
      return "Two servers wrote this timeline. Keep the segments of only one; `walsift verify` shows where "
             "they part.";
    default:
      return "Put a good copy of the segment in its place, from another archive or a server's pg_wal. "
             "`walsift verify` shows where the WAL is readable again.";
  }
}

bool has_right_timeline(const Lineage& lineage, const Slice& slice, Lsn page, Timeline timeline) {
  // With no history, it is unknown where the pages that the first branch inherited end.
  const std::size_t branch = lineage.branch_at(page);
  const Timeline oldest = branch == 0 ? 1 : lineage.branches[branch].timeline;
  return timeline >= oldest && timeline <= slice.file.name.segment.timeline;
}

std::string describe_header(const LineageView& source, const Slice& slice, Lsn page) {
  const WalPageHeader header = slice.header(page);
  const Major& major = *source.archive.identity().major;
  if (header.magic != major.page_magic) {
    return fmt::format("the page's magic number is {:04X}, not {:04X}", header.magic, major.page_magic);
  }
  if (header.address != page) return fmt::format("the page gives its address as {}", header.address.text());
  if (!has_right_timeline(source.lineage, slice, page, header.timeline)) {
    return fmt::format("the page is of timeline {}, not {}", header.timeline,
                       source.lineage.timeline_at(page));
  }
  return fmt::format("the page's header has impossible flags ({:04X}) or sizes", header.flags);
}

}  // namespace

bool LineageView::is_left_at(Lsn lsn) const {
  for (const Timeline later : archive.timelines()) {
    if (later <= lineage.tip()) continue;
    try {
      const Lineage path = archive.history(later).value_or(History{}).lineage;
      for (std::size_t i = 1; i < path.branches.size(); ++i) {
        if (path.branches[i - 1].timeline == lineage.tip() && path.branches[i].begin == lsn) return true;
      }
    } catch (const Error&) {
      continue;  // An unusable history proves nothing.
    }
  }
  return false;
}

std::optional<Fault> LineageView::check_page(const Slice& slice, Lsn page) const {
  const ClusterIdentity& identity = archive.identity();
  const WalPageHeader header = slice.header(page);
  const bool opens_segment = page.value % identity.segment_size == 0;
  if (header.blank()) return Fault::kBlankPage;
  if (header.flags > WalPageHeader::kAllFlags || header.has(WalPageHeader::kLong) != opens_segment) {
    return Fault::kBadPageHeader;
  }
  if (opens_segment) {
    const SegmentHeader segment = SegmentHeader::parse(slice.at(page));
    if (segment.page_size != kWalPageSize || !is_segment_size(segment.segment_size)) {
      return Fault::kBadPageHeader;
    }
    if (segment.system_id != identity.system_id) return Fault::kForeignSystem;
    if (segment.segment_size != identity.segment_size) return Fault::kBadPageHeader;
  }
  if (header.magic != identity.major->page_magic) return Fault::kBadPageHeader;
  if (header.address != page) {
    return (header.address - page) % identity.segment_size == 0 ? Fault::kStalePage : Fault::kBadPageHeader;
  }
  if (!has_right_timeline(lineage, slice, page, header.timeline)) return Fault::kBadPageHeader;
  return std::nullopt;
}

WalError LineageView::page_error(const Slice& slice, Lsn page, Fault fault) const {
  std::string cause;
  if (fault == Fault::kBlankPage) {
    cause = "the page is blank";
  } else if (fault == Fault::kStalePage) {
    cause = fmt::format("the page holds the WAL of {}", slice.header(page).address.text());
  } else if (fault == Fault::kForeignSystem) {
    cause = fmt::format("the segment is of another cluster: its system identifier is {}, not {}",
                        SegmentHeader::parse(slice.at(page)).system_id, archive.identity().system_id);
  } else {
    cause = describe_header(*this, slice, page);
  }
  return error(fault, slice.file.extent.path, page, cause);
}

WalError LineageView::shortage_error(const Slice& slice) const {
  if (slice.failure) return *slice.failure;
  // A partial file only stands in for the segment.
  if (slice.filled >= slice.limit || slice.file.partial()) return missing_segment(slice.begin);
  return error(Fault::kTruncatedSegment, slice.file.extent.path, slice.filled,
               fmt::format("the segment ends after {} of its {} bytes", slice.filled.value % segment_size(),
                           segment_size()));
}

WalError LineageView::error(Fault fault, const std::string& path, Lsn lsn, const std::string& cause) const {
  return {fault, archive.segment_name(lineage, lsn), lsn,
          Error(place_text(path, lsn), cause, remedy_for(fault))};
}

WalError LineageView::missing_segment(Lsn lsn) const {
  return error(Fault::kMissingSegment, archive.segment_name(lineage, lsn), round_down(lsn, segment_size()),
               "the segment is missing");
}

}  // namespace walsift
