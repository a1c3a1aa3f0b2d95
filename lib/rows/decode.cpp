// The driver: it finds where a run starts, and then steps the pipeline and meets its needs until the end.

#include "rows/decode.h"
#include "rows/source/snapshot_source.h"

#include <algorithm>

#include "base/memory_shares.h"
#include "rows/end_of_range.h"
#include "rows/follower.h"
#include "rows/pipeline.h"
#include "rows/source/initial_load.h"
#include "wal/range/resolve.h"

namespace walsift {
namespace {

constexpr std::size_t kMaxWarnings = 20;

class DecodeRun {
 public:
  // Reads no more of the WAL than the range and the catalog at its start take.
  DecodeRun(Archive& archive, DecodeOptions options, ThreadPool& pool, ChangeSink& sink)
      : archive_(archive),
        options_(std::move(options)),
        sink_(sink),
        wal_{archive, archive.lineage(options_.range.timeline), pool, kPassShare.of(options_.memory)} {
    if (!options_.follow) landmarks_ = sources_.landmarks(!options_.resume);
    if (options_.resume) {
      prepare_to_resume(*options_.resume);
    } else {
      prepare();
    }
  }

  DecodeStart start() {
    DecodeStart start = pipeline().describe_start();
    if (!options_.resume) start.range_warning = early_time_warning(options_.range, wal_);
    return start;
  }

  DecodeSummary run() {
    sink_.begin(start());
    if (sink_.has_halted()) return summary_;
    try {
      std::optional<Need> need = scan();
      while (need && meet(*need)) need = scan();
    } catch (const Error&) {
      if (pipeline().abandon_scan()) pipeline().save();
      throw;
    }
    pipeline().check_load();
    pipeline().save();
    summary_.end = std::max(pipeline().next(), std::min(pipeline().end(), pipeline().position()));
    if (!pipeline().is_ending()) finish();
    return summary_;
  }

 private:
  Pipeline& pipeline() { return pipeline_.value(); }

  // Preparing

  void prepare() {
    if (options_.follow) await_since(archive_, wal_, options_.range, options_.stop);
    const FullXid near_xid = sources_.near_xid();
    ArchiveMap& map = map_.emplace(wal_, near_xid);
    const bool loads_rows = options_.initial_load;
    RangeDefaults defaults{.after_gaps = options_.start_after_gaps || loads_rows};
    if (sources_.builds_on_backup()) {
      const BaseBackup& backup = sources_.backup();
      defaults.start = loads_rows ? backup.end() : backup.start();
      map.note_backup_start(backup.start(), backup.checkpoint());
    }
    const ResolvedRange range =
        resolve_range(options_.range, defaults, time_rules(options_, wal_), wal_, map.index());
    if (loads_rows) check_load_precedes_end(range, options_.range, sources_.backup(), wal_);
    Planner planner =
        Planner::for_first_run(map, range.start, options_.values || options_.saves_position, options_.follow);
    const FullXid horizon = planner.plan().rows_from.horizon;
    open(range, {.planner = std::move(planner),
                 .progress = {range.start, Witnesses()},
                 .end = range.end,
                 .near_xid = horizon != kMaxFullXid ? horizon : near_xid,
                 .loads_rows = loads_rows});
    if (loads_rows) {
      summary_.commits_left_out = 0;
      RolledCatalog rolled = sources_.prepare_load(range.start);
      for (const DatabaseWatch::Event& event : rolled.database_events) summary_.warn(event.text);
      pipeline().set_catalog(std::move(rolled));
    } else {
      roll_catalog_to_start({}, {});
    }
    pipeline().take_from_backup();
  }

  void prepare_to_resume(const ResumePoint& point) {
    ResumeState state = decode_resume_state(*point.state, options_.loaded_at);
    Witnesses witnesses(point.witness);
    witnesses.check(point.next, point.timeline, wal_);
    ArchiveMap& map = map_.emplace(wal_, state.facts.near_xid);
    CommitRange asked = options_.range;
    asked.start = point.next;
    asked.since.reset();
    const ResolvedRange range = resolve_range(asked, {}, time_rules(options_, wal_), wal_, map.index());
    open(range, {.planner = Planner::for_resumed_run(map, point.next, point.restart, state.facts.coverage,
                                                     options_.follow),
                 .progress = {range.start, std::move(witnesses)},
                 .end = range.end,
                 .near_xid = state.facts.near_xid});
    if (options_.selection.excluder) options_.selection.excluded = state.facts.exclusions;
    if (!state.catalog || lacks_defaults(state, options_.selection)) {
      roll_catalog_to_start(state.facts.empty_tables, point.next);
      sources_.close();
      return;
    }
    check_same_cluster(*state.catalog, "the export's saved state", archive_);
    sources_.settle_saved_money(*state.catalog, summary_);
    pipeline().set_catalog({.catalog = std::move(*state.catalog), .named_at = point.next},
                           state.facts.empty_tables);
  }

  void open(const ResolvedRange& range, PipelineStart start) {
    summary_.start = range.start;
    summary_.commits_left_out = range.commits_left_out;
    summary_.since = options_.range.since;
    summary_.until = options_.range.until;
    if (options_.follow) follower_.emplace(archive_, wal_, map_.value(), options_, range.awaited_until);
    pipeline_.emplace(PipelineContext{wal_, map_.value(), sources_, options_, sink_, summary_},
                      std::move(start));
  }

  // While following, the WAL up to the snapshot is on its way, and worth waiting for if it matters.
  void roll_catalog_to_start(const std::set<Oid>& empty_tables, Lsn named_at) {
    while (true) {
      RolledCatalog rolled = sources_.catalog_at(pipeline().next());
      rolled.named_at = std::max(rolled.named_at, named_at);
      for (const DatabaseWatch::Event& event : rolled.database_events) {
        if (event.is_final()) throw event.error();
        summary_.warn(event.text);
      }
      const bool may_clear = rolled.doubt_ends != kMaxLsn && !options_.source.trust_catalog;
      const std::string doubt = rolled.doubt.value_or(Doubt{}).cause;
      pipeline().set_catalog(std::move(rolled), empty_tables);
      if (!follower_ || !may_clear || !pipeline().doubts_a_wanted_table()) return;
      follower_->await_snapshot(doubt);
    }
  }

  // Scanning

  // Goes to the end of the range, or to a need. The archive throws its failures, which become needs here.
  std::optional<Need> scan() {
    try {
      return follower_ ? follow(*follower_) : pipeline().advance(pipeline().end());
    } catch (const WalError& error) {
      return need::SoundWal{error};
    } catch (const WaitStopped& stop) {
      return need::EndOfWaiting{stop.cause()};
    }
  }

  std::optional<Need> follow(Follower& follower) {
    std::optional<Need> need = pipeline().start_scan();
    if (!need) need = follower.start_reading(pipeline().next());
    while (!need) {
      Lsn end = pipeline().end();
      const Lsn readable = follower.readable_end(end);
      pipeline().set_end(end);
      need = pipeline().advance(readable);
      if (need || pipeline().position() >= end || pipeline().stop_requested()) break;
      pipeline().flush();
      if (sink_.has_halted()) break;
      sink_.idle();
      pipeline().rest();
      sources_.move_on(pipeline().next());
      need = follower.await_wal(pipeline().next(), pipeline().witnesses(), sink_.next_deadline());
    }
    return need;
  }

  // Returns whether to scan again.
  bool meet(const Need& need) {
    if (sink_.has_halted()) return false;
    if (const auto* const stop = std::get_if<need::EndOfWaiting>(&need)) {
      if (!pipeline().abandon_scan()) throw Error(stop->cause + ", in the middle of a transaction");
      return false;
    }
    if (const auto* const wal = std::get_if<need::SoundWal>(&need)) return meet_damage(*wal);
    if (const auto* const timeline = std::get_if<need::NewTimeline>(&need))
      follower_.value().switch_to(*timeline);
    return pipeline().meet(need);
  }

  bool meet_damage(const need::SoundWal& need) {
    try {
      if (follower_ && follower_->relists_for(need)) {
        pipeline().abandon_scan();
        return true;
      }
    } catch (const WaitStopped& stop) {
      return meet(need::EndOfWaiting{stop.cause()});
    }
    if (!pipeline().meet(need)) throw WalError(need.error);
    summary_.warn("earlier WAL could not be used: " + need.error.summary());
    return true;
  }

  void finish() {
    check_end_of_range(pipeline().position(), pipeline().end(), landmarks_, options_, wal_, summary_);
    pipeline().finish();
  }

  Archive& archive_;
  DecodeOptions options_;
  ChangeSink& sink_;
  WalSource wal_;
  Sources sources_{options_.source, wal_, BackupNeed::of(options_)};
  DecodeSummary summary_{.listener = options_.warn, .limits_warnings = !options_.follow};
  Landmarks landmarks_;
  std::optional<ArchiveMap> map_;
  std::optional<Follower> follower_;
  std::optional<Pipeline> pipeline_;
};

class UnusedSink final : public ChangeSink {
 public:
  void consume(std::shared_ptr<const ChangeBatch> /*batch*/) override {}
};

void add_warning(DecodeSummary& summary, std::string warning) {
  if (std::ranges::find(summary.warnings, warning) != summary.warnings.end()) return;
  if (summary.listener) summary.listener(warning);
  summary.warnings.push_back(std::move(warning));
}

}  // namespace

void DecodeSummary::warn(std::string warning) {
  if (limits_warnings && warnings.size() >= kMaxWarnings) warning = "further warnings are left out";
  add_warning(*this, std::move(warning));
}

// The reason for an exit status is never left out.
void DecodeSummary::declare_unshown(Oid table, std::string warning) {
  unshown[table] = true;
  add_warning(*this, std::move(warning));
}

DecodeSummary decode_changes(Archive& archive, const DecodeOptions& options, ThreadPool& pool,
                             ChangeSink& sink) {
  return DecodeRun(archive, options, pool, sink).run();
}

DecodeStart find_start(Archive& archive, DecodeOptions options, ThreadPool& pool) {
  options.follow = false;
  options.values.reset();
  UnusedSink sink;
  return DecodeRun(archive, std::move(options), pool, sink).start();
}

}  // namespace walsift
