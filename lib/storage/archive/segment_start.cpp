#include "storage/archive/segment_start.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/option_names.h"

namespace walsift {
namespace {

constexpr std::uint64_t kMaxSegmentSize = std::uint64_t{1} << 30;
constexpr std::size_t kSegmentStartSize = WalPageHeader::kSize + SegmentHeader::kSize;

struct SegmentStart {
  WalPageHeader page;
  SegmentHeader segment;
};

// Nothing if the file is too short to have them.
std::optional<SegmentStart> read_segment_start(const WalFile& file) {
  std::array<std::uint8_t, kSegmentStartSize> bytes{};
  if (file.open().read(bytes) < bytes.size()) return std::nullopt;
  return SegmentStart{WalPageHeader::parse(bytes.data()), SegmentHeader::parse(&bytes[WalPageHeader::kSize])};
}

// Visits the pages that are not all zeros, with their offsets, until `visit` returns false. A file that may
// grow is asked about at every poll, so of that only pages 0, 1, 2, 4, 8... are read.
template <class Visit>
void visit_written_pages(const WalFile& file, Visit visit) {
  static constexpr std::array<std::uint8_t, kWalPageSize> kZeros{};
  std::array<std::uint8_t, kWalPageSize> page{};
  Input input = file.open();
  for (std::uint64_t offset = 0; offset < kMaxSegmentSize && input.read(page) == page.size();) {
    if (page != kZeros && !visit(offset, WalPageHeader::parse(page.data()))) return;
    const std::uint64_t step = file.may_grow() ? std::max<std::uint64_t>(offset, kWalPageSize) : kWalPageSize;
    input.skip(step - kWalPageSize);
    offset += step;
  }
}

// 0 if no segment has the file's length.
std::uint32_t segment_size_by_length(const WalFile& file) {
  std::array<std::uint8_t, kWalPageSize> page{};
  Input input = file.open();
  std::uint64_t length = 0;
  while (length <= kMaxSegmentSize && input.read(page) == page.size()) length += page.size();
  return is_segment_size(length) ? static_cast<std::uint32_t>(length) : 0;
}

bool is_recycled_page(const WalPageHeader& page, Lsn segment_begin) {
  return find_major_by_magic(page.magic) != nullptr && page.address < segment_begin;
}

}  // namespace

ClusterIdentity identify(const WalFile& file) {
  const std::string& path = file.extent.path;
  const auto start = read_segment_start(file);
  if (!start || start->page.blank()) {
    throw Error(fmt::format("\"{}\" {}", path,
                            start ? "has zeros in place of the header that names its cluster"
                                  : "holds no WAL: it is too short"),
                "Put a good copy in its place, or name other segments of the archive too.");
  }
  const auto& [page, segment] = *start;
  if (!page.has(WalPageHeader::kLong) || !is_segment_size(segment.segment_size)) {
    throw Error(fmt::format("\"{}\" does not begin as a WAL segment does", path),
                worded("If the archive is encrypted, read it through <restore-command> 'COMMAND %f %p'."));
  }
  const Major* const major = find_major_by_magic(page.magic);
  if (const int previewed = major_previewed_by(page.magic); previewed != 0) {
    throw Error(place_text(path, page.address),
                fmt::format("page magic {:04X} is that of a pre-release of PostgreSQL {}, whose records "
                            "differ from the release's",
                            page.magic, previewed),
                "Read it with the pg_waldump of that build; walsift reads the WAL of released versions.");
  }
  if (major == nullptr) {
    throw Error(place_text(path, page.address),
                fmt::format("page magic {:04X} belongs to no supported major version", page.magic),
                fmt::format("This walsift reads the WAL of PostgreSQL {} to {}.",
                            supported_majors().front().number, supported_majors().back().number));
  }
  if (segment.page_size != kWalPageSize) {
    throw Error(place_text(path, page.address), fmt::format("its WAL pages have {} bytes", segment.page_size),
                "walsift reads the WAL of servers built with the standard 8 kB pages.");
  }
  return {segment.system_id, major, segment.segment_size};
}

std::optional<ClusterIdentity> identify_headless(const WalFile& file) {
  const auto start = read_segment_start(file);
  if (!start || !start->page.blank()) return std::nullopt;
  const std::uint32_t size = segment_size_by_length(file);
  if (size == 0) return std::nullopt;
  std::optional<ClusterIdentity> found;
  const SegmentName name = file.name.segment;
  visit_written_pages(file, [&](std::uint64_t offset, const WalPageHeader& page) {
    const Major* const major = find_major_by_magic(page.magic);
    if (major != nullptr && name.fits(size) && name.begin(size) + offset == page.address)
      found = {.major = major, .segment_size = size};
    return !found;
  });
  return found;
}

bool opens_history(const WalFile& file) {
  std::array<std::uint8_t, kSegmentStartSize + 16> bytes{};  // and a record's length, xid and link
  if (file.open().read(bytes) < bytes.size()) return false;
  const std::uint8_t* const record = &bytes[kSegmentStartSize];
  return !WalPageHeader::parse(bytes.data()).has(WalPageHeader::kContinuesRecord) &&
         load<std::uint32_t>(record) != 0 && load<std::uint64_t>(record + 8) == 0;
}

bool is_unwritten_file(const WalFile& file, Lsn begin) {
  if (file.is_remote() && file.version.empty()) return false;  // It may not even exist.
  try {
    const auto start = read_segment_start(file);
    if (!start) return file.may_grow();
    if (!start->page.blank()) return is_recycled_page(start->page, begin);
    bool unwritten = true;
    visit_written_pages(file, [&](std::uint64_t /*offset*/, const WalPageHeader& page) {
      unwritten = is_recycled_page(page, begin);
      return page.blank();
    });
    return unwritten;
  } catch (const Interruption&) {
    throw;
  } catch (const Error&) {
    return false;  // Reading it will say what is wrong.
  }
}

}  // namespace walsift
