#include "inspect/dump/locate.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

namespace walsift {
namespace {

namespace fs = std::filesystem;

std::optional<SegmentName> segment_named(std::string_view path) {
  const auto name = parse_wal_file_name(base_name(path));
  if (!name || (name->kind != FileKind::kSegment && name->kind != FileKind::kPartialSegment)) return {};
  return name->segment;
}

bool is_plain_name(const std::string& path) { return SegmentName::parse(base_name(path)).has_value(); }

// The files that lie directly in a folder; none if it cannot be read.
std::vector<std::string> files_in(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    files.push_back(entry->path());
  }
  return files;
}

bool holds_segments(const std::string& folder) {
  return std::ranges::any_of(files_in(folder),
                             [](const std::string& file) { return segment_named(file).has_value(); });
}

std::string folder_of(const std::string& operand) {
  return operand.substr(0, operand.size() - base_name(operand).size());
}

// An archiver's folders each hold only so many segments.
void widen_to_siblings(std::vector<std::string>& paths) {
  const fs::path folder = fs::path(paths.front()).parent_path();
  if (folder.filename().string().size() == 16 && is_hexadecimal(folder.filename().string())) {
    paths = {folder.has_parent_path() ? folder.parent_path().string() : "."};
  }
}

void require_inside(std::string_view which, Lsn lsn, bool is_inside, const std::string& operand) {
  if (is_inside) return;
  throw Error(fmt::format("the {} location {} is not inside the file \"{}\"", which, lsn.text(), operand),
              "Leave the segment's name out: --path and the location are enough.");
}

}  // namespace

WalLocator::WalLocator(WalRequest request) : request_(std::move(request)) {
  const std::vector<std::string>& operands = request_.operands;
  plain_names_ = std::ranges::all_of(operands, is_plain_name);
  if (operands.size() > 2) {
    if (!plain_names_) return;
    throw Error(fmt::format("too many operands: \"{}\" is the third", operands[2]),
                "Name only the first and the last segment, or just their folder.");
  }
  for (const std::string& operand : operands) {
    if (const auto name = segment_named(operand)) bounds_.push_back({operand, *name});
  }
  if (bounds_.size() != operands.size()) bounds_.clear();
}

// In the order in which pg_waldump looks.
std::vector<std::string> WalLocator::candidate_folders() const {
  std::string given = request_.path;
  if (given.empty() && !bounds_.empty()) given = folder_of(bounds_.front().operand);
  if (!given.empty()) return {given, given + "/pg_wal"};
  std::vector<std::string> folders = {".", "pg_wal"};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment.
  if (const char* const data = std::getenv("PGDATA")) folders.push_back(std::string(data) + "/pg_wal");
  return folders;
}

// Naming just these keeps whatever else lies in or below the folder out of the way.
std::vector<std::string> WalLocator::files_between_bounds(const std::string& folder) const {
  std::vector<std::string> files = files_in(folder);
  const SegmentName last = bounds_.back().name;
  const SegmentName first{last.timeline, bounds_.front().name.high, bounds_.front().name.index};
  std::erase_if(files, [&](const std::string& file) {
    const auto name = segment_named(file);
    return !name || *name < first || *name > last;
  });
  return files;
}

void WalLocator::find_files(ArchiveOptions& options) const {
  options.near = request_.start;
  if (bounds_.empty() && !request_.operands.empty()) {
    options.paths = request_.operands;
    if (!request_.path.empty()) options.paths.push_back(request_.path);
    return;
  }
  const std::vector<std::string> folders = candidate_folders();
  const bool folder_is_given = !request_.path.empty() || folders.front() != ".";
  if (!options.restore_command.empty() && !folder_is_given) return;

  const auto found = std::ranges::find_if(folders, [&](const std::string& folder) {
    std::error_code failure;
    return bounds_.empty() ? holds_segments(folder)
                           : fs::exists(fs::path(folder) / base_name(bounds_.front().operand), failure);
  });
  if (found == folders.end() && !folder_is_given) {
    throw Error(bounds_.empty() ? "no WAL is in the current folder, in pg_wal or in $PGDATA/pg_wal"
                                : fmt::format("could not find the segment \"{}\"", bounds_.front().operand),
                "Say where the WAL is with --path.");
  }
  if (found != folders.end() && !bounds_.empty() && plain_names_ && !request_.needs_other_segments) {
    options.paths = files_between_bounds(*found);
  }
  if (options.paths.empty()) options.paths = {found != folders.end() ? *found : folders.front()};
  if (!plain_names_ && request_.path.empty()) widen_to_siblings(options.paths);
}

void WalLocator::set_range(const Archive& archive, DumpOptions& options) const {
  RangeOptions& range = options.range;
  range.end = request_.end.value_or(kMaxLsn);
  if (!bounds_.empty()) {
    set_segment_range(archive, range);
    options.strict = plain_names_;
  } else if (request_.start) {
    range.start = *request_.start;
    range.lineage = lineage_for_start(archive, range.start);
    options.strict = request_.operands.empty();
  } else {
    range.lineage = archive.lineage(request_.timeline);
    range.start = archive.begin(range.lineage);
  }
}

// The last name decides the timeline, whatever --timeline says.
void WalLocator::set_segment_range(const Archive& archive, RangeOptions& range) const {
  const std::uint32_t size = archive.identity().segment_size;
  const Bound& first = bounds_.front();
  const Bound& last = bounds_.back();
  for (const Bound& bound : bounds_) {
    const Lineage own = Lineage::only(bound.name.timeline);
    const bool is_left_out = bound.name.timeline != last.name.timeline;
    if (!bound.name.fits(size) ||
        (!is_left_out && archive.find_segment(own, bound.name.begin(size)).copies.empty())) {
      throw Error(fmt::format("could not find the segment \"{}\"", bound.operand));
    }
  }
  const Lsn first_begin = first.name.begin(size);
  const Lsn last_begin = last.name.begin(size);
  if (last_begin < first_begin) {
    throw Error(fmt::format("ENDSEG {} is before STARTSEG {}", last.operand, first.operand));
  }
  const bool crosses_timelines = first.name.timeline != last.name.timeline && !plain_names_;
  range.lineage = crosses_timelines ? archive.lineage(last.name.timeline) : Lineage::only(last.name.timeline);
  range.start = request_.start.value_or(first_begin);
  range.end = request_.end.value_or(last_begin + size);
  require_inside("start", range.start, range.start >= first_begin && range.start < first_begin + size,
                 first.operand);
  require_inside("end", range.end, range.end >= last_begin && range.end <= last_begin + size, last.operand);
}

// pg_waldump reads one timeline's files, by default the first's. Where it would find nothing, follow the
// history.
Lineage WalLocator::lineage_for_start(const Archive& archive, Lsn start) const {
  Lineage alone = Lineage::only(request_.timeline.value_or(1));
  const bool pg_waldump_finds_it =
      request_.operands.empty() && !archive.find_segment(alone, start).copies.empty();
  return pg_waldump_finds_it ? alone : archive.lineage(request_.timeline);
}

}  // namespace walsift
