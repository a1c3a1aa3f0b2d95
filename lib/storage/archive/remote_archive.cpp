#include "storage/archive/remote_archive.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "storage/archive/restore_store.h"

namespace walsift {
namespace {

// How far past the last segment of a run others are looked for.
constexpr std::array<std::uint64_t, 29> kRungs = {
    2,   3,   4,   6,    8,    12,   16,   24,      32,      48,      64,      96,      128,     192,    256,
    384, 512, 768, 1024, 2048, 4096, 8192, 1 << 14, 1 << 15, 1 << 16, 1 << 17, 1 << 18, 1 << 19, 1 << 20};
constexpr std::size_t kNearRungs = 11;  // a follower's hole is young
constexpr std::uint64_t kPastFork = 8;
constexpr std::array<std::uint32_t, 11> kSegmentMegabytes = {16, 1, 64, 32, 2, 4, 8, 128, 256, 512, 1024};
constexpr Timeline kBlindHistoryProbes = 8;
// A busy server archives faster than an absence can be proven. This many new ends, each with so many
// deliveries and never a failure, are growth and no outage.
constexpr unsigned kGrowths = 4, kDeliveriesPerGrowth = 6;

}  // namespace

RemoteArchive::RemoteArchive(const std::string& command, const Patience& patience)
    : command_(std::make_shared<RestoreCommand>(command, patience)) {
  command_->check_honest();
}

// Probing

std::string RemoteArchive::name_of(Timeline timeline, std::uint64_t segment) const {
  return SegmentName::holding(timeline, Lsn{segment * segment_size_}, segment_size_).text();
}

std::uint64_t RemoteArchive::floor_of(Timeline timeline) const {
  const auto history = histories_.find(timeline);
  if (history == histories_.end() || history->second.branches.empty()) return 0;
  return history->second.branches.back().begin.value / segment_size_;
}

bool RemoteArchive::is_listed(Timeline timeline, std::uint64_t segment) const {
  const auto found = segments_.find(timeline);
  return found != segments_.end() && found->second.contains(segment);
}

bool RemoteArchive::has(const std::string& name) {
  if (command_->ask(name)) return true;
  missed_.insert(name);
  return false;
}

// The last segment of the run that leads from `from`, which exists, towards `bound`.
std::uint64_t RemoteArchive::edge(Timeline timeline, std::uint64_t from, std::uint64_t bound) {
  const std::uint64_t room = bound > from ? bound - from : from - bound;
  const auto at = [&](std::uint64_t distance) { return bound > from ? from + distance : from - distance; };
  const auto exists = [&](std::uint64_t distance) {
    if (distance > room || is_listed(timeline, at(distance))) return false;
    const std::string name = name_of(timeline, at(distance));
    return has(name) || (command_->is_doubted() && has(name));
  };
  std::uint64_t reached = 0, step = 1;
  for (; exists(reached + step); step *= 2) reached += step;
  while ((step /= 2) > 0) reached += exists(reached + step) ? step : 0;
  return at(reached);
}

// Takes in a file that was delivered, and the run of segments around it.
void RemoteArchive::take(const std::string& name) {
  const WalFileName parsed = parse_wal_file_name(name).value_or(WalFileName{});
  const Timeline timeline = parsed.segment.timeline;
  if (!parsed.is_segment()) return take_history(timeline);
  const std::uint64_t segment = number_of(parsed.segment);
  if (is_listed(timeline, segment)) return;
  const std::uint64_t first = edge(timeline, segment, std::min(segment, floor_of(timeline)));
  const std::uint64_t last = edge(timeline, segment, UINT64_MAX / segment_size_);
  segments_[timeline].add(first, last);
  unpublished_ = true;
}

void RemoteArchive::take_history(Timeline timeline) {
  const std::optional<FileExtent> file = command_->fetch(history_file_name(timeline));
  Lineage lineage;
  try {
    if (file) lineage = parse_history(timeline, read_content(*file, kMaxHistorySize)).lineage;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): whoever asks for that timeline is told
  }
  unpublished_ |= !histories_.contains(timeline) || histories_[timeline].branches != lineage.branches;
  histories_[timeline] = std::move(lineage);
  latest_ = std::max(latest_, timeline);
}

std::shared_ptr<Listing> RemoteArchive::empty_listing() const {
  return std::make_shared<Listing>(Listing{.store = open_restore_store(command_), .is_inferred = true});
}

// The first segment

std::vector<SegmentName> RemoteArchive::guess_anchors(std::optional<Lsn> near) {
  for (Timeline timeline = 2; timeline <= latest_ + kBlindHistoryProbes; ++timeline) {
    if (!histories_.contains(timeline) && has(history_file_name(timeline))) take_history(timeline);
  }
  std::vector<SegmentName> guesses;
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
  return guesses;
}

Listings RemoteArchive::find_anchor(const std::vector<SegmentName>& named, std::optional<Lsn> near) {
  for (RestoreCommand::Retry retry(*command_);;) {
    const std::vector<SegmentName> guesses = named.empty() ? guess_anchors(near) : named;
    for (const SegmentName& name : guesses) {
      if (!command_->ask(name.text())) continue;
      const auto listing = empty_listing();
      listing->add(name.text());
      return {listing};
    }
    const FetchError failure(
        fmt::format("the restore command delivered no segment; for {} it said: {}", guesses.back().text(),
                    command_->last_complaint()),
        "If the command works, give the name of any one segment that it has, in place of ARCHIVE.");
    // With nothing to go by, the guesses are probably all wrong, and there are too many to go on repeating.
    if (named.empty() && !near && std::exchange(failing_, true)) throw FetchError(failure);
    retry.after(failure);
  }
}

// Discovery

void RemoteArchive::seed_from(const Listings& known, std::optional<Lsn> near) {
  std::map<Timeline, SegmentRuns> local;
  for (const auto& listing : known) {
    for (const Listing::Entry& entry : listing->entries) {
      const SegmentName name = entry.name.segment;
      if (!entry.name.is_segment() || !name.fits(segment_size_)) continue;
      local[name.timeline].add(number_of(name), number_of(name));
    }
  }
  earliest_ = local.begin()->first;
  latest_ = std::max(latest_, local.rbegin()->first);
  for (const auto& [timeline, segments] : local) {
    for (const auto& [first, last] : segments.runs()) {
      seeds_[timeline].insert({first - std::min<std::uint64_t>(first, 1), first, last, last + 1});
    }
    if (near) seeds_[timeline].insert(near->value / segment_size_);
  }
}

RemoteArchive::Names RemoteArchive::missing_histories() const {
  Names names;
  for (Timeline timeline = std::max(earliest_, 2U); timeline <= latest_ + 2; ++timeline) {
    if (!histories_.contains(timeline)) names.push_back(history_file_name(timeline));
  }
  return names;
}

void RemoteArchive::climb(Timeline timeline, std::uint64_t from, std::uint64_t bound, Names& names) const {
  for (const std::uint64_t rung : kRungs) {
    if (rung > (bound > from ? bound - from : from - bound)) return;
    names.push_back(name_of(timeline, bound > from ? from + rung : from - rung));
  }
}

void RemoteArchive::ask_about_runs(Timeline timeline, Questions& questions) const {
  const auto& runs = segments_.at(timeline).runs();
  std::uint64_t floor = floor_of(timeline);
  for (auto run = runs.begin(); run != runs.end(); ++run) {
    const auto [first, last] = *run;
    if (first > floor) {
      questions.edges.push_back(name_of(timeline, first - 1));
      climb(timeline, first, floor, questions.beyond);
    }
    floor = last + 1;
    std::uint64_t ceiling = UINT64_MAX / segment_size_;
    if (std::next(run) != runs.end()) {
      ceiling = std::next(run)->first - 1;
    } else if (timeline == latest_ && growths_ >= kGrowths) {
      return;
    } else if (last + 1 == floor_of(timeline + 1)) {
      ceiling = last + kPastFork;  // where the next timeline takes over, an end is expected
    }
    if (last < ceiling) questions.edges.push_back(name_of(timeline, last + 1));
    climb(timeline, last, ceiling, questions.beyond);
  }
}

RemoteArchive::Questions RemoteArchive::questions() const {
  Questions questions{.edges = missing_histories()};
  auto seeds = seeds_;
  for (const auto& [tip, lineage] : histories_) {
    for (std::size_t i = 1; i < lineage.branches.size(); ++i) {
      const std::uint64_t fork = lineage.branches[i].begin.value / segment_size_;
      seeds[lineage.branches[i].timeline].insert({fork, fork + 1});
      seeds[lineage.branches[i - 1].timeline].insert({fork - std::min<std::uint64_t>(fork, 1), fork});
    }
  }
  for (const auto& [timeline, segments] : segments_) ask_about_runs(timeline, questions);
  for (const auto& [timeline, segments] : seeds) {
    for (const std::uint64_t segment : segments) {
      if (is_listed(timeline, segment)) continue;
      (timeline == latest_ ? questions.edges : questions.beyond).push_back(name_of(timeline, segment));
    }
    if (timeline == latest_ && !segments_.contains(timeline)) {
      climb(timeline, *segments.rbegin(), UINT64_MAX / segment_size_, questions.beyond);
    }
  }
  for (Names* names : {&questions.edges, &questions.beyond}) {
    std::ranges::sort(*names);
    names->erase(std::ranges::unique(*names).begin(), names->end());
  }
  return questions;
}

// A file that the listing lacks. With no segment to be the witness, nothing can be proven.
std::optional<std::string> RemoteArchive::find_more() {
  const Questions open = questions();
  for (const Names* names : {&open.edges, &open.beyond}) {
    for (const std::string& name : *names) {
      if (!missed_.contains(name) && has(name)) return name;
    }
  }
  if (segments_.empty()) return std::nullopt;
  if (auto found = command_->find_any(open.edges)) return found;
  const bool was_doubted = command_->is_doubted();
  if (auto found = command_->find_unlikely(open.beyond)) return found;
  return !was_doubted && command_->is_doubted() ? command_->find_any(open.edges) : std::nullopt;
}

std::optional<SegmentName> RemoteArchive::after_tip() const {
  if (segments_.empty()) return std::nullopt;
  const auto& [timeline, segments] = *segments_.rbegin();
  return SegmentName::holding(timeline, Lsn{(segments.runs().rbegin()->second + 1) * segment_size_},
                              segment_size_);
}

void RemoteArchive::note_growth(std::uint64_t oddities_before) {
  try {
    for (unsigned count = 0; count < kDeliveriesPerGrowth; ++count) command_->show_working();
  } catch (const FetchError& failure) {
    command_->tell(failure);
  }
  growths_ = command_->oddities() == oddities_before ? growths_ + 1 : 0;
}

void RemoteArchive::discover(const Listings& known, std::uint32_t segment_size, std::optional<Lsn> near) {
  segment_size_ = segment_size;
  seed_from(known, near);
  for (RestoreCommand::Retry retry(*command_);;) {
    const std::optional<SegmentName> end = after_tip();
    const std::uint64_t oddities = command_->oddities();
    if (const auto name = find_more()) {
      const Timeline latest = latest_;
      take(*name);
      if (latest_ != latest) growths_ = 0;
      if (end && end->timeline == latest_ && is_listed(latest_, number_of(*end))) note_growth(oddities);
      continue;
    }
    if (end) break;
    missed_.clear();
    retry.after(FetchError(
        fmt::format("the restore command has none of the segments next to the local ones; it said: {}",
                    command_->last_complaint()),
        "Check the command by hand, or leave it out."));
  }
  failing_ = false;
  publish();
}

void RemoteArchive::publish() {
  auto listing = empty_listing();
  for (const auto& [timeline, lineage] : histories_) listing->add(history_file_name(timeline));
  for (const auto& [timeline, segments] : segments_) {
    for (const auto& [first, last] : segments.runs()) {
      for (std::uint64_t segment = first; segment <= last; ++segment)
        listing->add(name_of(timeline, segment));
    }
  }
  listing_ = std::move(listing);
  unpublished_ = false;
  missed_.clear();
}

// Following

bool RemoteArchive::refresh(std::optional<SegmentName> awaited) {
  if (!awaited) awaited = after_tip();
  if (std::exchange(awaited_, awaited) != awaited) {
    polls_.reset();
    looks_.reset();
  }
  if (!awaited || !polls_.is_due()) return false;
  const std::shared_ptr<const Listing> before = listing_;
  // The caller has rows to publish, and may have local files to read.
  command_->set_hurried(true);
  try {
    poll(*awaited);
    failing_ = false;
  } catch (const FetchError& failure) {
    command_->tell(failure);
    failing_ = true;
  }
  command_->set_hurried(false);
  polls_.postpone();
  return listing_ != before;
}

// The awaited segment is fetched even if it is listed, as it may have been half copied. So may a history.
void RemoteArchive::poll(SegmentName awaited) {
  const std::uint64_t oddities = command_->oddities();
  const bool is_new_timeline = histories_.contains(latest_) && !segments_.contains(latest_);
  Names names{awaited.text(), history_file_name(latest_ + 1)};
  if (is_new_timeline || (histories_.contains(latest_) && histories_[latest_].branches.empty())) {
    names.push_back(history_file_name(latest_));
  }
  for (const std::string& name : names) {
    if (command_->peek(name)) take(name);
  }
  if (!unpublished_ && (failing_ || looks_.is_due() || command_->oddities() != oddities))
    look_around(awaited);
  if (!unpublished_) return;
  // The new segments may be of a timeline that has been abandoned.
  while (const auto name = command_->find_any({history_file_name(latest_ + 1)})) {
    take(*name);
  }
  publish();
}

// Tells an idle archive from one that is out of reach, or that has gone on past a hole.
void RemoteArchive::look_around(SegmentName awaited) {
  command_->show_working();
  looks_.postpone();
  const std::uint64_t segment = number_of(awaited);
  for (const std::string& name : {name_of(awaited.timeline, segment + 1),
                                  name_of(awaited.timeline, segment + kRungs[look_count_++ % kNearRungs]),
                                  history_file_name(latest_ + 2)}) {
    if (command_->peek(name)) take(name);
  }
}

}  // namespace walsift
