#include "wal/framer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "wal/record_scan.h"

namespace walsift {
namespace {

constexpr std::size_t kMaxRecordSize = std::size_t{1} << 30;

bool is_record_size(std::size_t size) { return size >= RawRecord::kHeaderSize && size <= kMaxRecordSize; }

std::size_t continued_bytes(const WalPageHeader& header) {
  return header.has(WalPageHeader::kContinuesRecord) ? header.remaining : 0;
}

}  // namespace

void Framer::fail(Fault fault, Lsn lsn, const std::string& cause) {
  throw source_.error(fault, slices_.at(lsn)->file.extent.path, lsn, cause);
}

const Slice& Framer::checked_page(Lsn page, Lsn needed_until) {
  const Slice& slice = *slices_.at(page);
  if (source_.record_start(page) > slice.filled) throw source_.shortage_error(slice);
  if (const auto fault = source_.check_page(slice, page)) throw source_.page_error(slice, page, *fault);
  if (needed_until > slice.filled) throw source_.shortage_error(slice);
  return slice;
}

Lsn Framer::first_boundary(Lsn page) {
  for (;; page = page + kWalPageSize) {
    const std::size_t remaining = continued_bytes(checked_page(page, page).header(page));
    if (remaining == 0) return page;
    const Lsn boundary = source_.record_start(page) + align_up(remaining, 8);
    if (boundary <= page + kWalPageSize) return boundary;
  }
}

std::size_t Framer::size_at(Lsn start) {
  const Lsn page = round_down(start, kWalPageSize);
  const Slice& slice = checked_page(page, start + 4);
  const RawRecord record{slice.at(start), start};
  const std::size_t size = record.size();
  if (size == 0) fail(Fault::kBlankRecord, start, "there are zeros where a record is due");
  // Blank pages follow a SWITCH, and would get the blame for its size.
  const bool is_switch =
      start + RawRecord::kHeaderSize <= std::min(page + kWalPageSize, slice.filled) && record.is_switch();
  if (!is_record_size(size) || (is_switch && size != RawRecord::kHeaderSize))
    fail(Fault::kBadRecordHeader, start, fmt::format("a record claims {} bytes", size));
  return size;
}

// Gives the page at which to start again, if the server crashed before the record's end and then wrote over
// it. One page whose header does not fit the record is taken all the same, so that the checksum can tell
// which of the two is wrong.
std::optional<Lsn> Framer::join(Lsn start, std::size_t size, Buffer& bytes, std::optional<Lsn>& misfit) {
  Lsn page = round_down(start, kWalPageSize);
  bytes.clear();
  for (; bytes.size() < size; page = page + kWalPageSize) {
    const Lsn from = std::max(start, source_.record_start(page));
    const WalPageHeader header = checked_page(page, from).header(page);
    if (!bytes.empty() && header.has(WalPageHeader::kOverwritesRecord) && continued_bytes(header) == 0) {
      return page;
    }
    if (bytes.empty() ? from == source_.record_start(page) && header.has(WalPageHeader::kContinuesRecord)
                      : continued_bytes(header) != size - bytes.size()) {
      if (misfit) blame_misfit(start, *misfit, false);
      misfit = page;
    }
    const std::size_t count = std::min(size - bytes.size(), page + kWalPageSize - from);
    bytes.append({checked_page(page, from + count).at(from), count});
  }
  return std::nullopt;
}

// For a record that does not fit the page after its first. Its size is at fault if another record on its own
// page links to it, or if it is sound with the size that `page` implies.
bool Framer::has_damaged_size(Lsn start, Lsn page) {
  if (round_up(start + 1, kWalPageSize) != page) return false;
  try {
    const Slice& slice = checked_page(round_down(start, kWalPageSize), page);
    for (Lsn at = start + RawRecord::kHeaderSize; at + 16 <= page; at = at + 8) {
      if (RawRecord{slice.at(at), at}.previous() == start) return true;
    }
    const std::size_t implied = (page - start) + continued_bytes(checked_page(page, page).header(page));
    Buffer bytes;
    std::optional<Lsn> misfit;
    if (!is_record_size(implied) || join(start, implied, bytes, misfit)) return false;
    const auto size = static_cast<std::uint32_t>(implied);
    std::memcpy(bytes.data(), &size, sizeof size);
    return has_right_checksum({bytes.data(), start});
  } catch (const WalError&) {
    return false;
  }
}

void Framer::blame_misfit(Lsn start, Lsn page, bool record_is_sound) {
  if (record_is_sound) {
    fail(Fault::kBadPageHeader, page,
         fmt::format("the page's header does not fit the record at {}", start.text()));
  }
  if (page.value % source_.segment_size() == 0 && !has_damaged_size(start, page)) {
    fail(Fault::kBadLink, page, "the segment does not go on where the one before it ends");
  }
  fail(Fault::kBadRecordHeader, start,
       fmt::format("the record's length does not fit the page at {}", page.text()));
}

RawRecord Framer::read_unchecked(Lsn next, Buffer& bytes) {
  Lsn start = source_.record_start(next);
  std::optional<Lsn> misfit;
  try {
    while (const auto overwritten = join(start, size_at(start), bytes, misfit)) {
      if (misfit) blame_misfit(start, *misfit, false);
      start = source_.record_start(*overwritten);
    }
  } catch (const WalError&) {
    if (misfit) blame_misfit(start, *misfit, false);
    if (next.value % source_.segment_size() == 0 &&
        continued_bytes(checked_page(next, next).header(next)) != 0) {
      blame_misfit(start, next, false);
    }
    throw;
  }

  const RawRecord record{bytes.data(), start};
  if (misfit) blame_misfit(start, *misfit, has_right_checksum(record));
  return record;
}

// A record whose end lies in another writer's segment fails its checksum too, but then the record after it
// links to some other place.
void Framer::check_across_segments(RawRecord record) {
  const Lsn end = record.end(source_.segment_size());
  const Lsn segment = round_down(Lsn{end.value - 1}, source_.segment_size());
  if (segment <= record.lsn) return;
  Buffer bytes;
  try {
    const RawRecord following = read_unchecked(end, bytes);
    if (!has_right_checksum(following) || following.previous() == record.lsn) return;
  } catch (const WalError&) {
    return;
  }
  blame_misfit(record.lsn, segment, false);
}

void Framer::check_file_length(Lsn lsn) {
  const Lsn end = round_up(lsn + 1, source_.segment_size());
  const std::shared_ptr<Slice> slice = slices_.at(Lsn{end.value - 1});
  if (slice->filled >= std::min(end, slice->limit) || slice->file.may_grow()) return;
  for (;; lsn = slices_.at(lsn)->end) {
    const Slice& candidate = *slices_.at(std::min(lsn, Lsn{end.value - 1}));
    if (candidate.filled < candidate.end) throw source_.shortage_error(candidate);
    if (candidate.end >= end) return;
  }
}

bool Framer::is_zero_from(Lsn lsn) {
  const auto is_zero = [](const std::uint8_t* from, const std::uint8_t* to) {
    return std::all_of(from, to, [](std::uint8_t byte) { return byte == 0; });
  };
  for (const Lsn end = round_up(lsn + 1, source_.segment_size()); lsn < end;) {
    const Slice& slice = *slices_.at(lsn);
    const Lsn page_end = round_up(lsn + 1, kWalPageSize);
    if (page_end > slice.filled) return false;
    if (lsn.value % kWalPageSize == 0 && !slice.header(lsn).blank()) return false;
    if (!is_zero(slice.at(lsn), slice.at(Lsn{page_end.value - 1}) + 1)) return false;
    lsn = page_end;
  }
  return true;
}

// A standby writes just the bytes that it receives, so in a recycled file old ones follow them on the same
// page. An old record there has a right checksum, but links to a place that is a segment or more away. So
// does one that follows a record of that size, but then the pages' headers lead to it. A second writer can
// break the chain only at the start of a file.
bool Framer::is_leftover(RawRecord record, Lsn due_after) {
  const std::uint32_t size = source_.segment_size();
  const Lsn page = round_down(record.lsn, kWalPageSize);
  if (record.lsn == source_.record_start(page) || record.previous() == due_after) return false;
  if (record.previous() >= record.lsn || record.lsn - record.previous() < size) return false;
  if (due_after.value != 0) return true;
  for (const Lsn from : {page, round_down(page, size), Lsn{page.value + kWalPageSize - size}}) {
    try {
      if (first_boundary(from) != record.lsn) return true;
    } catch (const WalError&) {
      break;  // What is missing or damaged cannot tell.
    }
  }
  return false;
}

RawRecord Framer::read(RecordBoundary at, Buffer& bytes) {
  const RawRecord record = read_unchecked(at.next, bytes);
  const Lsn start = record.lsn;
  if (!has_right_checksum(record)) {
    check_across_segments(record);
    fail(Fault::kBadChecksum, start,
         fmt::format("the record's checksum is {:08X}, but its bytes give {:08X}", stored_checksum(record),
                     record_checksum(record)));
  }
  if (!is_known(record.rmgr())) {
    fail(Fault::kBadRecordHeader, start,
         fmt::format("resource manager {} is unknown", static_cast<int>(record.rmgr())));
  }
  if (is_leftover(record, at.previous))
    fail(Fault::kStaleRecord, start, "the record is what an older segment left in the file");
  if (at.previous.value != 0 ? record.previous() != at.previous : record.previous() >= start) {
    fail(Fault::kBadLink, start,
         fmt::format("the record follows one at {}, but the one before it is at {}", record.previous().text(),
                     at.previous.text()));
  }
  return record;
}

// Tries every aligned place. A copy of old WAL within some value is not taken, since it links to the past.
std::optional<Lsn> Framer::find_on_page(Lsn from, Lsn after) {
  const Lsn page = round_down(from, kWalPageSize);
  const std::shared_ptr<Slice> slice = slices_.at(page);
  const Lsn end = std::min(page + kWalPageSize, slice->filled);
  const Lsn first = source_.record_start(page) + align_up(continued_bytes(slice->header(page)), 8);
  Buffer bytes;
  for (Lsn at = std::max(from, first); at < end; at = at + 8) {
    const RawRecord candidate{slice->at(at), at};
    if (!is_record_size(candidate.size())) continue;
    if (end - at >= 16 && (candidate.previous() < after || candidate.previous() >= at)) continue;
    try {
      const RawRecord record = read({.next = at}, bytes);
      if (record.previous() >= after) return record.lsn;
    } catch (const WalError&) {
      continue;
    }
  }
  return std::nullopt;
}

std::optional<Lsn> Framer::find_sound_record(Lsn from, Lsn until, Lsn after) {
  const std::uint32_t segment_size = source_.segment_size();
  while (from < until) {
    const Lsn page = round_down(from, kWalPageSize);
    const Slice& slice = *slices_.at(page);
    const bool filled = source_.record_start(page) <= slice.filled;
    const auto fault = filled ? source_.check_page(slice, page) : std::nullopt;
    if (!filled || fault == Fault::kForeignSystem) {
      const Lsn next = round_down(page, segment_size) + segment_size;
      from = next >= until ? until : source_.archive.next_segment(source_.lineage, next).value_or(until);
      continue;
    }
    if (!fault) {
      if (const auto found = find_on_page(from, after)) return *found < until ? found : std::nullopt;
    }
    from = page + kWalPageSize;
  }
  return std::nullopt;
}

}  // namespace walsift
