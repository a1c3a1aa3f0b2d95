#include <algorithm>
#include <set>

#include "inspect/verify/health.h"
#include "inspect/verify/health_cache.h"
#include "pg/record/xact.h"
#include "pg/record/xlog.h"
#include "wal/reader.h"
#include "wal/slice.h"

namespace walsift {
namespace {

std::optional<Milestone> milestone_of(const Record& record) {
  const XlogOp op = xlog_op(record.info());
  const auto found = [&](Milestone::Kind kind, std::int64_t value = 0) {
    return Milestone{kind, record.lsn(), value};
  };
  if (op == XlogOp::kParameterChange) {
    const bool minimal = parse_parameter_change(record).wal_level == WalLevel::kMinimal;
    return found(minimal ? Milestone::Kind::kMinimalLevel : Milestone::Kind::kRaisedLevel);
  }
  if (op == XlogOp::kBackupEnd) {
    return found(Milestone::Kind::kBackupEnd, static_cast<std::int64_t>(parse_backup_end(record).value));
  }
  if (op == XlogOp::kEndOfRecovery)
    return found(Milestone::Kind::kPromotion, parse_end_of_recovery(record).time);
  if (op == XlogOp::kFpwChange) {
    return parse_fpw_change(record) ? std::nullopt : std::optional(found(Milestone::Kind::kPageImagesOff));
  }
  const Checkpoint checkpoint = parse_checkpoint(record);
  if (checkpoint.timeline != checkpoint.previous_timeline)
    return found(Milestone::Kind::kPromotion, checkpoint.time);
  return checkpoint.full_page_writes ? std::nullopt : std::optional(found(Milestone::Kind::kPageImagesOff));
}

bool may_be_milestone(XlogOp op) {
  return is_checkpoint(op) || op == XlogOp::kParameterChange || op == XlogOp::kBackupEnd ||
         op == XlogOp::kEndOfRecovery || op == XlogOp::kFpwChange;
}

// Fills in one branch, from the cache where it can and from the WAL elsewhere.
class BranchScan {
 public:
  BranchScan(const Archive& archive, const std::set<Lsn>& forks, HealthCache& cache, BranchHealth& branch)
      : archive_(archive), forks_(forks), cache_(cache), branch_(branch), covered_(branch.begin) {}

  // Gives the number of segments that came from the cache.
  std::uint64_t run(ThreadPool& pool) {
    branch_.end = branch_.begin;
    do {
      adopt_cached();
      branch_.end = covered_;
    } while ((covered_ == branch_.begin || has_more_files()) && read(pool));
    for (const UnbrokenRange& stretch : branch_.stretches) {
      if (!branch_.flaws.contains(round_down(stretch.begin, segment_size())))
        cache_.keep(archive_, branch_.lineage, stretch);
    }
    note_misnamed_segments();
    return cached_segments_;
  }

 private:
  std::uint32_t segment_size() const { return archive_.identity().segment_size; }
  bool has_more_files() const {
    return archive_.next_segment(branch_.lineage, round_down(covered_, segment_size())).has_value();
  }

  bool is_only_partial(Lsn lsn) const {
    return std::ranges::all_of(archive_.find_segment(branch_.lineage, lsn).copies, &WalFile::partial);
  }

  // walsift reads on through a .partial file that happens to be whole, but no server asks for that name.
  void note_misnamed_segments() {
    for (const UnbrokenRange& stretch : branch_.stretches) {
      const Lsn first_byte = round_down(stretch.begin, segment_size());
      if (stretch.end != first_byte + segment_size() || !is_only_partial(first_byte) ||
          is_only_partial(stretch.end))
        continue;
      const auto is_here = [&](const WalBreak& at) {
        return round_down(at.error.lsn, segment_size()) == first_byte;
      };
      if (std::ranges::any_of(branch_.breaks, is_here)) continue;
      branch_.breaks.insert(
          std::ranges::find_if(branch_.breaks, [&](const WalBreak& at) { return at.reached > first_byte; }),
          {LineageView{archive_, branch_.lineage}.missing_segment(first_byte), first_byte, stretch.end,
           true});
    }
  }

  Lsn next_cut(Lsn lsn) const {
    const auto fork = forks_.upper_bound(lsn);
    return std::min(round_up(lsn + 1, segment_size()), fork == forks_.end() ? kMaxLsn : *fork);
  }

  void adopt_cached() {
    while (const UnbrokenRange* known =
               cache_.find(archive_, branch_.lineage, covered_, next_cut(covered_))) {
      branch_.stretches.push_back(*known);
      covered_ = known->end;
      if (covered_.value % segment_size() == 0) ++cached_segments_;
    }
  }

  // A reader starts at the last record that is known, so that the link to the next one is checked.
  Lsn last_known_record() const {
    const auto last =
        std::find_if(branch_.stretches.rbegin(), branch_.stretches.rend(),
                     [](const UnbrokenRange& stretch) { return stretch.last_record.value != 0; });
    return last != branch_.stretches.rend() ? last->last_record : branch_.begin;
  }

  UnbrokenRange& stretch_at(Lsn lsn) {
    for (; covered_ <= lsn; covered_ = next_cut(covered_)) {
      branch_.stretches.push_back({.begin = covered_, .end = next_cut(covered_)});
    }
    return *std::prev(std::ranges::upper_bound(branch_.stretches, lsn, {}, &UnbrokenRange::begin));
  }

  // Recovery stops at `lsn`, so the commits before and after it are counted apart.
  void split_at(Lsn lsn) {
    UnbrokenRange& before = stretch_at(lsn);
    const UnbrokenRange after{
        .begin = lsn, .end = std::exchange(before.end, lsn), .last_record = lsn, .whole = false};
    before.whole = false;
    branch_.stretches.insert(std::ranges::upper_bound(branch_.stretches, lsn, {}, &UnbrokenRange::begin),
                             after);
  }

  void count_records(Lsn last, std::size_t count) {
    if (last < fresh_from_ || count == 0) return;
    UnbrokenRange& stretch = stretch_at(last);
    stretch.tally.records += count;
    stretch.last_record = last;
  }

  void note(RawRecord raw_record) {
    if (raw_record.lsn < fresh_from_) return;
    const bool is_xact = raw_record.rmgr() == Rmgr::kTransaction;
    if (is_xact ? !is_commit(xact_op(raw_record.info())) : !may_be_milestone(xlog_op(raw_record.info())))
      return;
    record_.decode(raw_record, *archive_.identity().major);
    if (is_xact) {
      const CommitMark commit{raw_record.lsn, parse_xact_time(record_)};
      stretch_at(raw_record.lsn).tally.add({.commits = 1, .first = commit, .last = commit});
    } else if (const auto milestone = milestone_of(record_)) {
      if (milestone->kind == Milestone::Kind::kMinimalLevel) split_at(raw_record.lsn);
      stretch_at(raw_record.lsn).milestones.push_back(*milestone);
    }
  }

  void note_all(const RecordChunk& chunk) {
    for (const RawRecord& raw_record : chunk.records) {
      try {
        note(raw_record);
      } catch (Error& error) {
        error.locate(place_text(chunk.file, raw_record.lsn));
        throw;
      }
    }
  }

  void close_at(Lsn lsn) {
    branch_.end = lsn;
    if (lsn == branch_.begin) return;
    UnbrokenRange& last = stretch_at(Lsn{lsn.value - 1});
    if (last.end > lsn) last.whole = false;
    last.end = covered_ = lsn;
  }

  // False if no sound record follows.
  bool skip(RecordReader& reader, const WalError& error) {
    const Lsn reached = reader.position();
    close_at(reached);
    // A file that is cut off after its last record must be looked at again, too.
    if (error.lsn < reached && !branch_.stretches.empty()) branch_.stretches.back().whole = false;
    const auto resumes = reader.skip_damage();
    // A server takes nothing from a file of the wrong size.
    const Lsn refused =
        error.fault == Fault::kTruncatedSegment ? round_down(error.lsn, segment_size()) : kMaxLsn;
    branch_.breaks.push_back({error, std::min(reached, refused), resumes});
    if (!resumes) return false;
    covered_ = fresh_from_ = *resumes;
    stretch_at(*resumes).whole = false;
    return true;
  }

  // Takes back the newest stretch if the cache has it: its link to the one before is checked by now.
  bool rejoin_cache() {
    if (branch_.stretches.empty() || branch_.stretches.back().begin == last_asked_) return false;
    const UnbrokenRange& newest = branch_.stretches.back();
    last_asked_ = newest.begin;
    if (newest.begin <= fresh_from_ || !newest.whole) return false;
    if (cache_.find(archive_, branch_.lineage, newest.begin, newest.end) == nullptr) return false;
    covered_ = newest.begin;
    branch_.stretches.pop_back();
    return true;
  }

  // True if it stopped because the cache takes over.
  bool read(ThreadPool& pool) {
    fresh_from_ = covered_;
    ReadOptions options{
        .lineage = branch_.lineage, .start = last_known_record(), .rmgrs = {}, .whole_files = true};
    options.rmgrs.set(static_cast<std::size_t>(Rmgr::kXlog))
        .set(static_cast<std::size_t>(Rmgr::kTransaction));
    options.observe = [this](Lsn first, std::size_t more, Lsn last) {
      count_records(first, 1);
      count_records(last, more);
    };
    options.observe_flaw = [this](const WalError& flaw) { branch_.flaws.try_emplace(flaw.lsn, flaw); };
    RecordReader reader(archive_, std::move(options), pool);
    while (!rejoin_cache()) {
      try {
        const auto chunk = reader.next();
        if (!chunk) {
          close_at(reader.position());
          branch_.ending = reader.end_of_wal();
          return false;
        }
        note_all(*chunk);
      } catch (const WalError& error) {
        if (!skip(reader, error)) return false;
      }
    }
    return true;
  }

  const Archive& archive_;
  const std::set<Lsn>& forks_;
  HealthCache& cache_;
  BranchHealth& branch_;
  Lsn covered_;     // the end of the last stretch
  Lsn fresh_from_;  // earlier records are counted already
  Lsn last_asked_;
  std::uint64_t cached_segments_ = 0;
  Record record_;
};

// False if the timeline has no history file, however unusable.
bool read_history(const Archive& archive, Timeline timeline, ArchiveHealth& health) {
  try {
    if (auto history = archive.history(timeline)) {
      health.histories[timeline] = std::move(*history);
      return true;
    }
  } catch (const Error&) {
    health.bad_histories.insert(timeline);
    return true;
  }
  if (timeline > 1) health.bad_histories.insert(timeline);
  return false;
}

// A server finds `latest` by asking for one history file after another, so a skipped number hides the rest.
void read_histories(const Archive& archive, ArchiveHealth& health) {
  const std::set<Timeline> foreign = archive.foreign_histories();
  Timeline previous = 0;
  for (const Timeline timeline : archive.timelines()) {
    // It passes over the numbers that an earlier cluster took in the same folder.
    const bool is_reached = health.latest == previous;
    while (previous + 1 < timeline && foreign.contains(previous + 1)) ++previous;
    const bool has_file = read_history(archive, timeline, health);
    if (health.latest == 0) {
      if (archive.next_segment(Lineage::only(timeline), Lsn{})) health.latest = timeline;
    } else if (timeline != previous + 1) {
      health.bad_histories.insert(previous + 1);
    } else if (has_file && is_reached) {
      health.latest = timeline;
    }
    previous = timeline;
  }
}

// Nothing if the archive has no WAL that only this lineage reaches.
std::optional<BranchHealth> plan_branch(const Archive& archive, const ArchiveHealth& health,
                                        Timeline timeline, Lsn start) {
  BranchHealth branch{.lineage = health.lineage_of(timeline)};
  for (const BranchHealth& earlier : health.branches) {
    const Lsn fork = earlier.lineage.fork_from(branch.lineage);
    if (fork == kMaxLsn) return std::nullopt;
    if (fork <= branch.fork) continue;
    branch.fork = fork;
    branch.rival = earlier.lineage.timeline_at(fork);
  }
  const std::uint32_t size = archive.identity().segment_size;
  const Lsn from =
      std::max(round_down(branch.fork, size),
               archive.previous_segment(branch.lineage, round_down(start, size)).value_or(Lsn{}));
  const auto first = archive.next_segment(branch.lineage, from);
  if (!first && !health.branches.empty()) return std::nullopt;
  // Segments are missing, rather than pruned, if earlier ones of the lineage are there.
  const bool has_earlier = archive.next_segment(branch.lineage, Lsn{}).value_or(kMaxLsn) < from;
  branch.begin = has_earlier ? from : first.value_or(from);
  return branch;
}

std::uint64_t count_segments(const BranchHealth& branch, std::uint32_t segment_size) {
  std::uint64_t count = 0;
  Lsn counted_until;
  for (const UnbrokenRange& stretch : branch.stretches) {
    if (stretch.begin >= counted_until) ++count;
    counted_until = round_up(stretch.begin + 1, segment_size);
  }
  return count;
}

}  // namespace

ArchiveHealth examine_archive(const Archive& archive, const HealthOptions& options, ThreadPool& pool) {
  HealthCache cache(options.cache_path);
  ArchiveHealth health = examine_archive(archive, options, cache, pool);
  cache.save();
  return health;
}

ArchiveHealth examine_archive(const Archive& archive, const HealthOptions& options, HealthCache& cache,
                              ThreadPool& pool) {
  ArchiveHealth health{.identity = archive.identity(), .timeline_was_named = options.timeline.has_value()};
  read_histories(archive, health);
  std::set<Lsn> forks{options.start};
  for (const auto& [timeline, history] : health.histories) {
    for (const Lineage::Branch& branch : history.lineage.branches) forks.insert(branch.begin);
  }

  std::vector<Timeline> order = archive.timelines();
  if (options.timeline) {
    if (!std::ranges::binary_search(order, *options.timeline))
      archive.lineage(options.timeline);  // it must exist
    order.push_back(*options.timeline);
  }
  std::ranges::reverse(order);

  for (const Timeline timeline : order) {
    auto branch = plan_branch(archive, health, timeline, options.start);
    if (!branch) continue;
    health.cached_segments += BranchScan(archive, forks, cache, *branch).run(pool);
    health.segments += count_segments(*branch, health.identity.segment_size);
    health.branches.push_back(std::move(*branch));
  }
  return health;
}

}  // namespace walsift
