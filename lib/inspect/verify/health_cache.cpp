#include "inspect/verify/health_cache.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>

#include "base/crc32c.h"
#include "base/cursor.h"

// The file:   | title | version : 4 | stretches | CRC-32C of all before : 4 |
// A stretch:  | key : 8 | begin, end, last record : 24 | Tally : 48 | count : 8 | Milestone : 24 each |

namespace walsift {
namespace {

constexpr std::string_view kTitle = "walsift verify cache\n";
constexpr std::uint32_t kVersion = 1;
static_assert(sizeof(Tally) == 48 && sizeof(Milestone) == 24, "a new layout needs a new version");

std::int64_t nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

std::int64_t now() {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return nanoseconds(time);
}

std::uint64_t fnv1a(Bytes bytes) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const std::uint8_t byte : bytes) hash = (hash ^ byte) * 0x100000001B3;
  return hash;
}

}  // namespace

HealthCache::HealthCache(std::string path) : path_(std::move(path)), opened_(now()) {
  fresh_.append(kTitle);
  fresh_.append_raw(kVersion);
  if (path_.empty() || ::access(path_.c_str(), F_OK) != 0) return;
  const std::string content = read_file(path_);
  if (!content.starts_with(kTitle) && !kTitle.starts_with(content)) {
    throw Error(fmt::format("\"{}\" is not a cache of walsift verify", path_),
                "Give --cache the name of a new file; this one was left as it is.");
  }
  if (!content.starts_with(fresh_.text()) || content.size() < fresh_.size() + 4) return;
  const Bytes body = to_bytes(content).first(content.size() - 4);
  if (crc32c(body) == load<std::uint32_t>(body.data() + body.size())) parse(body.subspan(fresh_.size()));
}

void HealthCache::parse(Bytes bytes) {
  for (ByteCursor in(bytes); !in.empty();) {
    UnbrokenRange& stretch = old_[in.read<std::uint64_t>("key")];
    for (Lsn* lsn : {&stretch.begin, &stretch.end, &stretch.last_record}) *lsn = in.read<Lsn>("LSN");
    stretch.tally = in.read<Tally>("tally");
    for (auto count = in.read<std::uint64_t>("count"); count > 0; --count) {
      stretch.milestones.push_back(in.read<Milestone>("milestone"));
    }
  }
}

// Nothing if a file has changed since this run began, as it may differ from what was read.
std::optional<std::uint64_t> HealthCache::key(const Archive& archive, const Lineage& lineage, Lsn begin,
                                              Lsn end) const {
  SegmentFiles files = archive.find_segment(lineage, begin);
  if (files.copies.empty()) return std::nullopt;
  // The last record may go on in the next segment.
  if (end.value % archive.identity().segment_size == 0) {
    for (WalFile& next : archive.find_segment(lineage, end).copies) files.copies.push_back(std::move(next));
  }
  std::string state = fmt::format("{} {} {} {}", archive.identity().system_id, begin.value, end.value,
                                  archive.segment_name(lineage, begin));
  for (const WalFile& file : files.copies) {
    state += base_name(file.extent.path);
    state += file.version;
    if (file.is_remote()) continue;
    struct stat status{};
    const int failed = file.extent.file ? ::fstat(file.extent.file->descriptor(), &status)
                                        : ::stat(file.extent.path.c_str(), &status);
    if (failed != 0 || nanoseconds(status.st_ctim) > opened_) return std::nullopt;
    state += fmt::format(" {} {} {} {}", file.extent.offset, status.st_size, nanoseconds(status.st_mtim),
                         nanoseconds(status.st_ctim));
  }
  return fnv1a(to_bytes(state));
}

const UnbrokenRange* HealthCache::find(const Archive& archive, const Lineage& lineage, Lsn begin, Lsn end) {
  if (old_.empty()) return nullptr;
  const auto state = key(archive, lineage, begin, end);
  const auto found = state ? old_.find(*state) : old_.end();
  if (found == old_.end() || found->second.begin != begin || found->second.end != end) return nullptr;
  return &found->second;
}

void HealthCache::keep(const Archive& archive, const Lineage& lineage, const UnbrokenRange& stretch) {
  if (path_.empty() || !stretch.whole) return;
  const auto state = key(archive, lineage, stretch.begin, stretch.end);
  if (!state) return;
  fresh_.append_raw(*state);
  for (const Lsn lsn : {stretch.begin, stretch.end, stretch.last_record}) fresh_.append_raw(lsn);
  fresh_.append_raw(stretch.tally);
  fresh_.append_raw(std::uint64_t{stretch.milestones.size()});
  for (const Milestone& milestone : stretch.milestones) fresh_.append_raw(milestone);
}

void HealthCache::save() {
  if (path_.empty()) return;
  fresh_.append_raw(crc32c(fresh_.bytes()));
  replace_file(path_, fresh_.bytes());
}

}  // namespace walsift
