#include "archive/remote_archive.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ranges>

namespace walsift {
namespace {

// How far past a missing segment others are looked for, before it counts as the archive's end.
constexpr std::array<std::uint64_t, 7> kBeyondHole = {2, 3, 4, 8, 16, 32, 64};
constexpr std::array<std::uint32_t, 11> kSegmentMegabytes = {16, 1, 64, 32, 2, 4, 8, 128, 256, 512, 1024};
constexpr Timeline kBlindHistoryProbes = 8;
constexpr auto kRefreshInterval = std::chrono::milliseconds(200);

}  // namespace

RemoteArchive::RemoteArchive(const std::string& command)
    : command_(std::make_shared<RestoreCommand>(command)) {}

bool RemoteArchive::find_histories(Timeline from, Timeline patience) {
  const std::size_t before = histories_.size();
  for (Timeline timeline = std::max(from, 2U), missed = 0; missed < patience; ++timeline) {
    if (histories_.contains(timeline)) continue;
    const auto file = command_->fetch(history_file_name(timeline));
    missed = file ? 0 : missed + 1;
    if (!file) continue;
    latest_ = std::max(latest_, timeline);
    try {
      histories_[timeline] = parse_history(timeline, read_content(*file, kMaxHistorySize)).lineage;
    } catch (const Error&) {
      histories_[timeline] = {};  // Whoever asks for that timeline is told what is wrong.
    }
  }
  return histories_.size() > before;
}

Listings RemoteArchive::find_anchor(const std::vector<SegmentName>& named, std::optional<Lsn> near) {
  std::vector<SegmentName> guesses = named;
  if (named.empty()) {
    find_histories(2, kBlindHistoryProbes);
    for (const std::uint32_t megabytes : kSegmentMegabytes) {
      for (Timeline timeline = latest_; near && timeline > 0; --timeline) {
        guesses.push_back(SegmentName::holding(timeline, *near, megabytes << 20));
      }
      for (const auto& [timeline, history] : std::views::reverse(histories_)) {
        if (history.branches.empty()) continue;
        guesses.push_back(SegmentName::holding(timeline, history.branches.back().begin, megabytes << 20));
      }
    }
    // Where a new cluster begins to archive, for each segment size.
    for (std::uint32_t index = 1; index <= 32; ++index) guesses.push_back({1, 0, index});
  }
  for (const SegmentName& name : guesses) {
    if (!command_->fetch(name.text())) continue;
    auto listing = std::make_shared<Listing>();
    listing->restore_command = command_;
    listing->add(name.text());
    return {listing};
  }
  throw Error(fmt::format("the restore command delivered no segment; for {} it said: {}",
                          guesses.back().text(), command_->last_complaint()),
              "If the command works, give the name of any one segment that it has, in place of ARCHIVE.");
}

bool RemoteArchive::has(Timeline timeline, std::uint64_t segment) const {
  const auto name = SegmentName::holding(timeline, Lsn{segment * segment_size_}, segment_size_);
  return command_->fetch(name.text()).has_value();
}

// The last segment that exists on the way from `from`, which does, to `bound`.
std::uint64_t RemoteArchive::edge(Timeline timeline, std::uint64_t from, std::uint64_t bound) const {
  const std::uint64_t room = bound > from ? bound - from : from - bound;
  const auto at = [&](std::uint64_t distance) { return bound > from ? from + distance : from - distance; };
  const auto exists = [&](std::uint64_t distance) { return distance <= room && has(timeline, at(distance)); };
  for (std::uint64_t reached = 0;;) {
    std::uint64_t step = 1;
    for (; exists(reached + step); step *= 2) reached += step;
    while ((step /= 2) > 0) reached += exists(reached + step) ? step : 0;
    const auto* const beyond =
        std::ranges::find_if(kBeyondHole, [&](std::uint64_t gap) { return exists(reached + gap); });
    if (beyond == kBeyondHole.end()) return at(reached);
    reached += *beyond;
  }
}

void RemoteArchive::explore(Timeline timeline, const std::set<std::uint64_t>& seeds) {
  const auto exists = [&](std::uint64_t segment) { return has(timeline, segment); };
  const auto first = std::ranges::find_if(seeds, exists);
  if (first == seeds.end()) return;
  const std::uint64_t last = *std::find_if(seeds.rbegin(), seeds.rend(), [&](std::uint64_t segment) {
    return segment == *first || exists(segment);
  });
  spans_[timeline] = {edge(timeline, *first, 0), edge(timeline, last, UINT64_MAX / segment_size_)};
}

// The segments that history files prove to have been written.
std::map<Timeline, std::set<std::uint64_t>> RemoteArchive::forks() const {
  std::map<Timeline, std::set<std::uint64_t>> seeds;
  for (const auto& [tip, lineage] : histories_) {
    for (std::size_t i = 1; i < lineage.branches.size(); ++i) {
      const std::uint64_t segment = lineage.branches[i].begin.value / segment_size_;
      seeds[lineage.branches[i].timeline].insert({segment, segment + 1});
      seeds[lineage.branches[i - 1].timeline].insert(
          {segment - std::min<std::uint64_t>(segment, 1), segment});
    }
  }
  return seeds;
}

void RemoteArchive::discover(const Listings& known, std::uint32_t segment_size) {
  segment_size_ = segment_size;
  std::map<Timeline, std::set<std::uint64_t>> local;
  for (const auto& listing : known) {
    for (const Listing::Entry& entry : listing->entries) {
      const SegmentName name = entry.name.segment;
      if (!entry.name.is_segment() || !name.fits(segment_size)) continue;
      local[name.timeline].insert(name.begin(segment_size).value / segment_size);
    }
  }
  find_histories(local.begin()->first, 2);
  latest_ = std::max(latest_, local.rbegin()->first);
  find_histories(latest_, 2);

  auto seeds = forks();
  for (const auto& [timeline, segments] : local) {
    for (const std::uint64_t segment : segments) {
      if (segment > 0 && !segments.contains(segment - 1)) seeds[timeline].insert({segment - 1, segment});
      if (!segments.contains(segment + 1)) seeds[timeline].insert({segment, segment + 1});
    }
  }
  for (const auto& [timeline, segments] : seeds) explore(timeline, segments);
  command_->check_alive();
  if (spans_.empty()) {
    throw Error(
        fmt::format("the restore command has none of the segments next to the local ones; it said: {}",
                    command_->last_complaint()),
        "Check the command by hand, or leave it out.");
  }
}

bool RemoteArchive::refresh() {
  if (std::chrono::steady_clock::now() - refreshed_ < kRefreshInterval) return false;
  bool changed = find_histories(latest_ + 1, 1);
  for (const auto& [timeline, segments] : forks()) {
    if (timeline == latest_ && !spans_.contains(timeline)) {
      explore(timeline, segments);
      changed |= spans_.contains(timeline);
    }
  }
  for (auto& [timeline, span] : spans_) {
    if (timeline + 1 < latest_) continue;
    for (; has(timeline, span.last + 1); changed = true) ++span.last;
  }
  refreshed_ = std::chrono::steady_clock::now();
  return changed;
}

std::shared_ptr<const Listing> RemoteArchive::listing() const {
  auto listing = std::make_shared<Listing>();
  listing->restore_command = command_;
  for (const auto& [timeline, lineage] : histories_) listing->add(history_file_name(timeline));
  for (const auto& [timeline, span] : spans_) {
    for (std::uint64_t segment = span.first; segment <= span.last; ++segment) {
      listing->add(SegmentName::holding(timeline, Lsn{segment * segment_size_}, segment_size_).text());
    }
  }
  return listing;
}

}  // namespace walsift
