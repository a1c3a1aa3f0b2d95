#include "wal/slice_loader.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "storage/io/digest_check.h"

namespace walsift {
namespace {

constexpr std::size_t kHeader = WalPageHeader::kSize;
constexpr std::size_t kContent = Slice::kPageContent;

// A whole segment would take thousands of page faults.
void ask_for_huge_pages(Buffer& buffer) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  void* start = buffer.data();
  std::size_t size = buffer.capacity();
  if (std::align(kHugePage, kHugePage, start, size) != nullptr) ::madvise(start, size, MADV_HUGEPAGE);
}

void reserve(Slice& slice) {
  const std::size_t pages = (slice.end - slice.begin) / kWalPageSize;
  slice.headers.prepare(pages * kHeader);
  if (slice.content.capacity() < pages * kWalPageSize) {
    slice.content.prepare(pages * kWalPageSize);
    ask_for_huge_pages(slice.content);
  }
  slice.filled = slice.sound = slice.begin;
  slice.failure.reset();
  slice.flaw.reset();
}

// A whole segment is inflated into the content's memory as it is, and then closed up.
std::span<std::uint8_t> room_of(Slice& slice) { return {slice.content.data(), slice.end - slice.begin}; }

void part_pages(Slice& slice, std::size_t size) {
  std::uint8_t* const content = slice.content.data();
  for (std::size_t page = 0; page * kWalPageSize < size; ++page) {
    std::memcpy(slice.headers.data() + page * kHeader, content + page * kWalPageSize, kHeader);
    std::memmove(content + page * kContent, content + page * kWalPageSize + kHeader, kContent);
  }
}

std::size_t read_pages(const FileExtent& extent, std::uint64_t offset, Slice& slice) {
  const std::size_t size = std::min(slice.end - slice.begin, extent.size - std::min(offset, extent.size));
  std::vector<iovec> parts;
  parts.reserve(2 * (size / kWalPageSize + 1));
  for (std::size_t page = 0; page * kWalPageSize < size; ++page) {
    const std::size_t rest = size - page * kWalPageSize;
    parts.push_back({slice.headers.data() + page * kHeader, std::min(rest, kHeader)});
    if (rest > kHeader)
      parts.push_back({slice.content.data() + page * kContent, std::min(rest - kHeader, kContent)});
  }
  return extent.file->scatter_at(extent.offset + offset, parts);
}

void check_length(const LineageView& source, const std::string& path, std::uint64_t size, Slice& slice) {
  if (size <= source.segment_size()) return;
  slice.flaw =
      source.error(Fault::kOversizedSegment, path, slice.begin,
                   fmt::format("the file has {} bytes, but a segment has {}", size, source.segment_size()));
}

std::uint64_t length_of_rest(Input& input) {
  std::array<std::uint8_t, kWalPageSize> page{};
  std::uint64_t length = 0;
  while (const std::size_t count = input.read(page)) length += count;
  return length;
}

std::size_t inflate(const LineageView& source, const WalFile& file, Slice& slice) {
  const std::size_t size = slice.end - slice.begin;
  file.prefetch();  // One request then brings all of it.
  Input input = file.open();
  const std::size_t done = input.read(room_of(slice));
  if (done == size && !input.compressed())
    check_length(source, input.path(), size + length_of_rest(input), slice);
  std::uint8_t excess = 0;
  if (done == size && input.compressed() && input.read({&excess, 1}) > 0) {
    throw CompressionError(
        fmt::format("\"{}\" inflates to more than the segment size of {} bytes", file.extent.path, size),
        "Put this cluster's own copy of the segment in its place.");
  }
  if (!file.sha1().empty())
    check_digest(room_of(slice).first(done), input.path(), "SHA1", std::string(file.sha1()));
  return done;
}

void take_pages(const LineageView& source, std::size_t size, Slice& slice) {
  slice.filled = std::clamp(slice.limit, slice.begin, slice.begin + size);
  const std::size_t tail = slice.filled.value % kWalPageSize;
  if (tail != 0) {
    const std::size_t from = slice.offset_of(slice.filled);
    std::memset(slice.content.data() + from, 0, kContent - from % kContent);
  }
  Lsn page = slice.begin;
  while (source.record_start(page) <= slice.filled && !source.check_page(slice, page)) {
    page = page + kWalPageSize;
  }
  slice.sound = std::min(page, slice.filled);
}

template <class Load>
void catch_failure(const LineageView& source, Slice& slice, Load load) {
  const auto fail = [&](Fault fault, Error& error) {
    const Lsn first_byte = round_down(slice.begin, source.segment_size());
    const std::string name = source.archive.segment_name(source.lineage, first_byte);
    error.locate(place_text(name, first_byte));
    slice.failure.emplace(fault, name, first_byte, error);
    slice.filled = slice.sound = slice.begin;
  };
  reserve(slice);
  try {
    load();
  } catch (const MissingFileError&) {
    slice.failure = source.missing_segment(slice.begin);
  } catch (const Interruption&) {
    throw;
  } catch (CompressionError& error) {
    fail(Fault::kBadCompression, error);
  } catch (ChecksumError& error) {
    fail(Fault::kBadFileChecksum, error);
  } catch (Error& error) {
    fail(Fault::kUnreadableFile, error);
  }
}

void load_copy(const LineageView& source, const WalFile& file, Slice& slice) {
  slice.file = {file.name, {.path = file.extent.path}, file.in_pg_wal};
  catch_failure(source, slice, [&] {
    const std::size_t size = inflate(source, file, slice);
    part_pages(slice, size);
    take_pages(source, size, slice);
  });
}

// Pages beyond the sound ones are left out, since a segment that was closed early ends in any bytes.
bool disagree(const Slice& a, const Slice& b) {
  Lsn end = std::min(a.sound, b.sound);
  if (end == a.begin) return false;
  if (a.file.may_grow() || b.file.may_grow()) end = round_down(Lsn{end.value - 1}, kWalPageSize);
  return std::memcmp(a.content.data(), b.content.data(), a.offset_of(end)) != 0;
}

// How far a copy goes, to within a record. Zeros at the end of a growing file's last page are no WAL yet.
Lsn reach(const Slice& slice) {
  Lsn end = slice.sound;
  while (end.value % kWalPageSize != kHeader && end > slice.begin && *slice.at(Lsn{end.value - 1}) == 0) {
    --end.value;
  }
  return end;
}

std::optional<WalError> flaw_of_spare(const LineageView& source, const Slice& spare, const Slice& best) {
  if (spare.file.may_grow()) return std::nullopt;
  if (spare.failure) return spare.failure;
  if (reach(spare) == reach(best) && spare.filled >= best.filled) return spare.flaw;
  return source.error(Fault::kTruncatedSegment, spare.file.extent.path, spare.begin,
                      fmt::format("\"{}\" holds only a part of the segment", spare.file.extent.path));
}

}  // namespace

void load_pages(const LineageView& source, const WalFile& open_file, Lsn limit, Slice& slice) {
  slice.file = {open_file.name, {.path = open_file.extent.path}, open_file.in_pg_wal};
  slice.limit = limit;
  catch_failure(source, slice, [&] {
    const std::uint64_t offset = slice.begin.value % source.segment_size();
    const FileExtent& extent = open_file.extent;
    if (offset == 0) check_length(source, extent.path, std::min(extent.size, extent.file->size()), slice);
    take_pages(source, read_pages(extent, offset, slice), slice);
  });
}

void load_segment(const LineageView& source, Slice& slice) {
  SegmentFiles files;
  slice.file = {};
  catch_failure(source, slice, [&] { files = source.archive.find_segment(source.lineage, slice.begin); });
  slice.limit = files.limit;
  if (files.copies.empty()) {
    if (!slice.failure) slice.failure = source.missing_segment(slice.begin);
    return;
  }
  load_copy(source, files.copies.front(), slice);
  for (const WalFile& file : std::span(files.copies).subspan(1)) {
    Slice other{.begin = slice.begin, .end = slice.end, .limit = slice.limit};
    load_copy(source, file, other);
    if (disagree(slice, other)) {
      slice.failure =
          source.error(Fault::kConflictingCopies, slice.file.extent.path, slice.begin,
                       fmt::format("\"{}\" holds other WAL under the same name", file.extent.path));
      slice.filled = slice.sound = slice.begin;
      return;
    }
    if (reach(other) > reach(slice)) std::swap(slice, other);
    if (!slice.flaw && !slice.failure) slice.flaw = flaw_of_spare(source, other, slice);
  }
}

}  // namespace walsift
