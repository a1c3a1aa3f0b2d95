#include "wal/index/index_cursor.h"

#include <fmt/core.h>

#include <algorithm>

#include "storage/cache/file_stamp.h"

namespace walsift {
namespace {

// Raise it with any change to what a summary holds or how it is stored.
constexpr int kSummaryVersion = 4;
// The answers only guide reading ahead, so they may be forgotten.
constexpr std::size_t kMaxRememberedFiles = 50'000;
constexpr std::size_t kMaxTrust = 63;

}  // namespace

IndexCursor::IndexCursor(const LineageView& source, const ReadOptions& options)
    : source_(source), options_(options), wanted_(mask_of(options.rmgrs)) {}

IndexCursor::~IndexCursor() {
  try {
    leave_all();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it only costs a later pass some reading
  }
}

// The key has all that decides which records a reader finds in the segment.
IndexCursor::Entry IndexCursor::stamp(Lsn segment) const {
  const SegmentFiles files = source_.archive.find_segment(source_.lineage, segment);
  if (files.copies.empty()) return {};
  const ClusterIdentity& cluster = source_.archive.identity();
  const Lsn end = segment + cluster.segment_size;
  CacheKey key{fmt::format("summary {} {} {} {} {}", kSummaryVersion, cluster.system_id,
                           cluster.major->number, segment.value, std::min(files.limit, end).value)};
  for (const auto& [timeline, begin] : source_.lineage.branches) {
    if (begin < end) key.text += fmt::format(" {}@{}", timeline, begin.value);
  }
  Entry stamped{.path = files.copies.front().extent.path};
  for (const WalFile& file : files.copies) {
    const std::optional<CacheKey> file_key = stamp_of(file);
    if (!file_key) return stamped;
    key.text += '\n' + file_key->text;
    key.lasting = key.lasting && file_key->lasting;
  }
  stamped.key = std::move(key);
  return stamped;
}

IndexCursor::Entry& IndexCursor::entry(Lsn lsn) {
  const Lsn segment = segment_of(lsn);
  const auto found = entries_.find(segment);
  return found != entries_.end() ? found->second : entries_.emplace(segment, stamp(segment)).first->second;
}

SegmentSummary& IndexCursor::summary(Lsn lsn) {
  Entry& found = entry(lsn);
  if (found.summary) return *found.summary;
  const SegmentCache::Content stored = found.key ? source_.archive.cache().find(*found.key) : nullptr;
  SegmentSummary& parsed = found.summary.emplace(stored ? SegmentSummary::parse(*stored) : SegmentSummary{});
  if (const RunSummary* last = parsed.last_run();
      last != nullptr && further_keys(*last, false) != last->further_keys)
    parsed.drop_last();
  return parsed;
}

// Only a segment's last run, which is a single record, can reach into others.
std::optional<std::string> IndexCursor::further_keys(const RunSummary& run, bool anew) {
  const std::optional<CacheKey>& own = entry(run.begin).key;
  std::string keys;
  for (Lsn segment = segment_of(run.begin) + source_.segment_size(); segment < run.end;
       segment = segment + source_.segment_size()) {
    const std::optional<CacheKey> key = anew ? stamp(segment).key : entry(segment).key;
    if (!own || !key || (own->lasting && !key->lasting)) return std::nullopt;
    keys += key->text + '\n';
  }
  return keys;
}

bool IndexCursor::lacks_summaries(Lsn lsn) {
  return !summary(lsn).is_whole(segment_of(lsn), segment_of(lsn) + source_.segment_size());
}

void IndexCursor::add(RunSummary run) {
  Entry& own = entry(run.begin);
  std::optional<std::string> keys = further_keys(run, false);
  if (!own.key || !keys) return;
  run.further_keys = std::move(*keys);
  run.drop_bulky_edits();
  SegmentSummary& known = summary(run.begin);
  if (known.add(std::move(run))) own.has_grown = true;
}

void IndexCursor::store(Lsn segment, Entry& stored) {
  if (!stored.has_grown || !stored.key || !stored.summary) return;
  const RunSummary& last = *stored.summary->last_run();
  // A follower would leave an entry behind for each state of a file that grows.
  if (options_.polling && last.end < segment + source_.segment_size()) return;
  if (stamp(segment).key != stored.key || further_keys(last, true) != last.further_keys) return;
  source_.archive.cache().keep(*stored.key, stored.summary->stored());
}

void IndexCursor::leave(Lsn lsn) {
  while (!entries_.empty() && entries_.begin()->first < segment_of(lsn)) {
    store(entries_.begin()->first, entries_.begin()->second);
    entries_.erase(entries_.begin());
  }
}

void IndexCursor::leave_all() { leave(kMaxLsn); }

const RunSummary* IndexCursor::run_from(Lsn start) { return summary(start).run_from(start); }

// At a run's start, this holds the link between two files just as reading them would.
const RunSummary* IndexCursor::run_after(Lsn previous, Lsn next) {
  const RunSummary* const run = summary(next).run_from(previous + 1);
  if (run == nullptr) return nullptr;
  return previous >= run->begin || (previous == run->previous && next == run->begin) ? run : nullptr;
}

bool IndexCursor::must_be_read(const RunSummary& run) const {
  return (run.unkept & wanted_) != 0 || run.last >= options_.end;
}

bool IndexCursor::is_followed(const TouchedFile& touched, Lsn position) {
  if (!options_.follows(touched, position)) {
    if (unfollowed_.size() == kMaxRememberedFiles) unfollowed_.clear();
    unfollowed_.insert(touched.file);
    return false;
  }
  unfollowed_.erase(touched.file);
  trust_ = touched.file == followed_ ? std::min(2 * trust_ + 1, kMaxTrust) : 0;
  unasked_ = 0;
  followed_ = touched.file;
  return true;
}

// To answer, a pass may have to wait for its jobs. Reading is never wrong, so it is asked ever more seldom
// about a file that it keeps following.
bool IndexCursor::may_pass_over(const RunSummary& run, Lsn position) {
  if (must_be_read(run)) return false;
  const auto is_trusted = [&](const FileActivity& use) { return use.touched.file == followed_; };
  if (unasked_ < trust_ && std::ranges::any_of(run.files, is_trusted)) {
    ++unasked_;
    return false;
  }
  return std::ranges::none_of(run.files, [&](const FileActivity& use) {
    return (use.rmgrs & wanted_) != 0 && is_followed(use.touched, position);
  });
}

Lsn IndexCursor::next_needed(Lsn lsn, Lsn until) {
  const auto may_be_followed = [&](const FileActivity& use) {
    return (use.rmgrs & wanted_) != 0 && !unfollowed_.contains(use.touched.file);
  };
  while (options_.follows && lsn < until) {
    const RunSummary* run = summary(lsn).run_over(lsn);
    // A segment opens with the rest of a record that began in the one before.
    const auto before = entries_.find(Lsn{segment_of(lsn).value - source_.segment_size()});
    if (run == nullptr && before != entries_.end() && before->second.summary)
      run = before->second.summary->run_over(lsn);
    if (run == nullptr || must_be_read(*run) || std::ranges::any_of(run->files, may_be_followed)) break;
    lsn = run->end;
  }
  return lsn;
}

}  // namespace walsift
