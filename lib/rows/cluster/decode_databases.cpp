// One reader feeds a decoder for each database. When a decoder has a need, all of them halt where they are.
// The next scan starts where the earliest one wants it to, and each passes over what it has had.

#include "rows/cluster/decode_databases.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/memory_shares.h"
#include "redo/database_router.h"
#include "rows/cluster/chosen_cluster.h"
#include "rows/cluster/database_decoder.h"
#include "rows/end_of_range.h"
#include "rows/follower.h"
#include "rows/source/initial_load.h"
#include "rows/source/snapshot_source.h"
#include "wal/range/resolve.h"

namespace walsift {
namespace {

using LifeOrigin = DatabaseLife::Origin;

// The first databases share one half of the memory. Later ones get ever smaller parts of the other half,
// which never add up to more than that, down to what a decoder needs in any case.
std::size_t memory_share(std::size_t memory, std::size_t at_start, std::size_t others) {
  constexpr std::size_t kLeast = 256 << 10, kFew = 8;
  const std::size_t first = std::max(at_start, kFew), place = first + (others - std::min(others, at_start));
  const std::size_t share =
      others < at_start ? memory / 2 / at_start : memory / 2 * first / (place * (place + 1));
  return std::max(share, std::min(memory, kLeast));
}

class ClusterRun {
 public:
  ClusterRun(Archive& archive, const DecodeOptions& options, const DatabaseChoice& choice, ThreadPool& pool,
             ChangeSink& sink)
      : archive_(archive),
        options_(options),
        choice_(choice),
        sink_(sink),
        wal_{archive, archive.lineage(options.range.timeline), pool, kPassShare.of(options.memory)} {}

  DecodeSummary run() {
    prepare();
    try {
      while (scan() && meet_need()) need_.reset();
    } catch (const Error&) {
      if (speaker_ != nullptr) next_ = std::min(next_, speaker_->next());
      if (!merger_.sink_has_failed() && (speaker_ == nullptr || speaker_->abandon())) save(next_);
      throw;
    }
    summary_.end = std::max(next_, std::min(end_, position_));
    save(summary_.end);
    for (auto& [oid, decoder] : decoders_) decoder.report();
    if (!stop_requested()) finish();
    return summary_;
  }

 private:
  // Preparing

  void prepare() {
    if (!options_.follow) landmarks_ = sources_.landmarks(true);
    if (options_.follow) await_since(archive_, wal_, options_.range, options_.stop);
    near_xid_ = sources_.near_xid();
    WalIndex& index = map_.emplace(wal_, near_xid_).index();
    const bool loads_rows = options_.initial_load;
    RangeDefaults defaults{.after_gaps = loads_rows};
    if (sources_.builds_on_backup())
      defaults.start = loads_rows ? sources_.backup().end() : sources_.backup().start();
    const ResolvedRange range =
        resolve_range(options_.range, defaults, time_rules(options_, wal_), wal_, index);
    if (loads_rows) check_load_precedes_end(range, options_.range, sources_.backup(), wal_);
    summary_.start = next_ = range.start;
    summary_.commits_left_out = loads_rows ? 0 : range.commits_left_out;
    summary_.since = options_.range.since;
    summary_.until = options_.range.until;
    end_ = range.end;
    if (options_.follow) follower_.emplace(archive_, wal_, *map_, options_, range.awaited_until);
    source_ = open_cluster(sources_, options_.source, index, next_);
    const StartPoint records = source_->redo_before(next_, index);
    if (records.horizon != kMaxFullXid) near_xid_ = records.horizon;
    first_scan_ = position_ = records.lsn;
    cluster_.emplace(*source_, wal_, index, next_);
    open_first_databases(records);
    begin();
  }

  void open_first_databases(const StartPoint& records) {
    std::vector<const DatabaseLife*> chosen;
    for (const DatabaseLife& life : cluster().databases()) {
      if (life.created < next_ && life.dropped >= next_ && is_chosen(life, choice_, next_)) {
        chosen.push_back(&life);
      }
    }
    at_start_ = chosen.size();
    for (const DatabaseLife* life : chosen) add_decoder(*life, records, next_);
    if (!options_.initial_load) return roll_catalogs_to_start(chosen);
    for (auto& [oid, decoder] : decoders_) {
      decoder.prepare_load();
      unloaded_.insert(oid);
      behind_.insert(oid);
    }
  }

  // While following, the WAL up to the snapshots is on its way, and worth waiting for if it matters.
  void roll_catalogs_to_start(const std::vector<const DatabaseLife*>& chosen) {
    while (true) {
      std::vector<std::optional<RolledCatalog>> catalogs = cluster().catalogs_at(chosen, next_);
      std::optional<std::string> awaited;
      for (std::size_t i = 0; i < chosen.size(); ++i) {
        DatabaseDecoder& decoder = decoders_.at(chosen[i]->row.oid);
        decoder.set_catalog(std::move(catalogs[i]));
        if (follower_ && !awaited) awaited = decoder.awaits_snapshot();
      }
      if (!awaited) return;
      follower_.value().await_snapshot(*awaited);
    }
  }

  DatabaseDecoder& add_decoder(const DatabaseLife& life, const StartPoint& records, Lsn next) {
    const std::size_t memory = memory_share(wal_.memory, at_start_, decoders_.size());
    return decoders_
        .try_emplace(life.row.oid, ClusterContext{wal_, options_, sources_, merger_, summary_}, life,
                     DatabaseStart{records, next, near_xid_, memory})
        .first->second;
  }

  void begin() {
    const ClusterIdentity& cluster = archive_.identity();
    DecodeStart start{.identity = {cluster.system_id, cluster.major->number},
                      .start = next_,
                      .range_warning = early_time_warning(options_.range, wal_),
                      .commits_left_out = summary_.commits_left_out};
    for (auto& [oid, decoder] : decoders_) decoder.describe_start(start);
    if (follower_) {
      for (const UsageError& error : unmatched_databases(this->cluster(), choice_))
        summary_.warn(fmt::format("{} at the start. {}", error.cause(), error.remedy()));
    }
    sink_.begin(start);
  }

  // Scanning

  // Returns whether it has halted short of the end.
  bool scan() {
    try {
      start_scan();
      if (!unloaded_.empty() && !load()) return is_halted();
      if (follower_) need_ = follower_->start_reading(next_);
      while (!is_halted() && read(follower_ ? follower_->readable_end(end_) : end_) && follower_ &&
             position_ < end_ && !stop_requested()) {
        merger_.flush();
        sink_.idle();
        for (auto& [oid, decoder] : decoders_) decoder.rest();
        need_ = follower_->await_wal(next_, witnesses_);
      }
    } catch (const WalError& error) {
      need_ = need::SoundWal{error};
    } catch (const WaitStopped& stop) {
      need_ = need::EndOfWaiting{stop.cause()};
    }
    return is_halted();
  }

  // The router must start at a redo point, whose horizon tells which xids may have written before it.
  void start_scan() {
    Lsn from = position_;
    for (const Oid database : std::exchange(behind_, {}))
      from = std::min(from, decoders_.at(database).position());
    const StartPoint start = source_->redo_before(from, map_.value().index());
    position_ = std::min(from, start.lsn);
    reader_.reset();
    router_.emplace(wal_,
                    DatabaseRouter::Options{.start = {position_, start.horizon},
                                            .near_xid = near_xid_,
                                            .index = &map_.value().index(),
                                            .observe = [this](const Record& record) { observe(record); }});
    for (auto& [oid, decoder] : decoders_) connect(decoder);
  }

  void connect(DatabaseDecoder& decoder) {
    router_.value().add(
        decoder.life().row.oid,
        [this, &decoder](const std::shared_ptr<const RecordChunk>& part) { feed(decoder, part); });
  }

  void feed(DatabaseDecoder& decoder, const std::shared_ptr<const RecordChunk>& part) {
    if (is_halted()) return;
    DatabaseDecoder* const interrupted = std::exchange(speaker_, &decoder);
    need_ = decoder.feed(part);
    if (!need_) speaker_ = interrupted;
  }

  // Returns whether all are loaded.
  bool load() {
    if (!read(summary_.start)) return false;
    while (!unloaded_.empty() && !stop_requested()) {
      const Oid database = *unloaded_.begin();
      speaker_ = &decoders_.at(database);
      need_ = speaker_->load();
      if (need_) return false;
      speaker_ = nullptr;
      unloaded_.erase(database);
    }
    return !stop_requested();
  }

  // Reads what there is. Returns false if it has halted.
  bool read(Lsn end) {
    if (end <= position_) return true;
    if (!reader_ || reader_end_ != end) open_reader(end);
    while (const auto chunk = reader_.value().next()) {
      router_.value().take(chunk);
      if (is_halted()) return false;
      position_ = chunk->records.back().lsn + 1;
      if (position_ >= next_) speaker_ = nullptr;
      sink_.progress(position_, std::min(end_, archive_.end(wal_.lineage)));
      if (stop_requested() && speaker_ == nullptr) return true;
    }
    position_ = std::max(position_, reader_.value().position());
    return true;
  }

  void open_reader(Lsn end) {
    reader_end_ = end;
    ReadOptions read = router_.value().read_options(position_, end);
    read.polling = options_.follow;
    read.follows = [this](const TouchedFile& touched, Lsn) {
      return decoders_.contains(touched.file.database) || cluster().follows(touched.file) ||
             router_.value().is_older_than_start(touched.oldest_writer);
    };
    reader_.emplace(archive_, std::move(read), wal_.pool);
  }

  void observe(const Record& record) {
    if (is_halted()) return;
    cluster().take(record);
    for (; events_done_ < cluster().events().size(); ++events_done_) {
      const ClusterHistory::Event event = cluster().events()[events_done_];
      if (event.lsn > record.lsn()) break;
      if (event.lsn < summary_.start) continue;
      router_.value().flush();
      if (is_halted()) return;
      take_event(event);
    }
    if (record.lsn() >= next_ && record.rmgr() == Rmgr::kTransaction && is_commit(xact_op(record.info()))) {
      next_ = record.lsn() + 1;
      witnesses_.take(record.raw());
    }
  }

  // Databases come and go

  void take_event(const ClusterHistory::Event& event) {
    const DatabaseLife& life = *event.database;
    const auto found = decoders_.find(life.row.oid);
    if (found != decoders_.end() && (&found->second.life() != &life || life.dropped == event.lsn)) {
      summary_.warn(
          fmt::format("the database \"{}\" was dropped at {}", found->second.name(), event.lsn.text()));
      found->second.report();
      if (speaker_ == &found->second) speaker_ = nullptr;
      router_.value().remove(life.row.oid);
      decoders_.erase(found);
    } else if (found != decoders_.end()) {
      const std::string name = life.label_at(event.lsn);
      if (name == found->second.name()) return;
      summary_.warn(fmt::format(R"(the database "{}" was renamed to "{}" at {})", found->second.name(), name,
                                event.lsn.text()));
      return found->second.rename(name);
    }
    if (life.dropped > event.lsn && is_chosen(life, choice_, event.lsn)) open_later_database(life, event.lsn);
  }

  // A new database has no records before its copy, and no transaction that is older.
  void open_later_database(const DatabaseLife& life, Lsn lsn) {
    const bool is_new = life.created == lsn;
    const StartPoint records =
        is_new ? StartPoint{life.copy_start, FullXid{}} : map_.value().before(lsn, kMaxFullXid);
    DatabaseDecoder& decoder = add_decoder(life, records, lsn);
    decoder.set_catalog(std::move(cluster().catalogs_at(std::array{&life}, lsn).front()));
    connect(decoder);
    if (decoder.position() == kMaxLsn) return;
    if (options_.initial_load) decoder.declare_unloaded();
    if (!is_new) {
      behind_.insert(life.row.oid);
    } else if (life.origin == LifeOrigin::kLoggedCopy) {
      cluster().for_each_copied_chunk(life, [&](const auto& chunk) { feed(decoder, chunk); });
    }
  }

  // Needs

  // Returns whether to scan again.
  bool meet_need() {
    if (!need_) return true;
    if (const auto* const stop = std::get_if<need::EndOfWaiting>(&*need_)) {
      if (speaker_ != nullptr && !speaker_->abandon())
        throw Error(stop->cause + ", in the middle of a transaction");
      if (speaker_ != nullptr) position_ = next_ = speaker_->next();
      return false;
    }
    if (const auto* const wal = std::get_if<need::SoundWal>(&*need_)) {
      meet_damage(*wal);
    } else if (const auto* const timeline = std::get_if<need::NewTimeline>(&*need_)) {
      follower_.value().switch_to(*timeline);
      cluster().go_back_to(timeline->fork);
      witnesses_.cut_off(timeline->fork);
      position_ = std::min(position_, timeline->fork);
      meet_in([](DatabaseDecoder&) { return true; });
    } else {
      // Where one database has old large values, the others are likely to, and one scan serves them all.
      const bool is_shared = std::holds_alternative<need::OlderValues>(*need_);
      meet_in(
          [&](DatabaseDecoder& each) { return &each == speaker_ || (is_shared && each.can_meet(*need_)); });
    }
    return true;
  }

  bool meet_in(const std::function<bool(DatabaseDecoder&)>& is_concerned) {
    bool is_met = true;
    for (auto& [oid, decoder] : decoders_) {
      if (!is_concerned(decoder)) continue;
      is_met = decoder.meet(need_.value()) && is_met;
      behind_.insert(oid);
    }
    return is_met;
  }

  // Damage that only going back has reached need not stop the run.
  void meet_damage(const need::SoundWal& need) {
    if (follower_ && follower_->relists_for(need)) return;
    const Lsn damage = need.error.lsn;
    if (damage >= first_scan_ || !meet_in([&](DatabaseDecoder& each) { return each.position() <= damage; }))
      throw WalError(need.error);
    map_.value().avoid(damage);
    position_ = first_scan_;
    summary_.warn("earlier WAL could not be used: " + need.error.summary());
  }

  // Ending

  void save(Lsn next) {
    merger_.flush();
    sink_.save({.next = next});
  }

  void finish() {
    check_end_of_range(position_, end_, landmarks_, options_, wal_, summary_);
    const std::vector<UsageError> unmatched = unmatched_databases(cluster(), choice_);
    if (unmatched.size() == choice_.patterns().size()) throw UsageError(unmatched.front());
    for (const UsageError& error : unmatched)
      summary_.warn(fmt::format("{}. {}", error.cause(), error.remedy()));
  }

  ClusterHistory& cluster() { return cluster_.value(); }
  bool is_halted() const { return need_ || !behind_.empty(); }
  bool stop_requested() const { return options_.stop != nullptr && *options_.stop; }

  Archive& archive_;
  const DecodeOptions& options_;
  const DatabaseChoice& choice_;
  ChangeSink& sink_;
  WalSource wal_;
  Sources sources_{options_.source, wal_, BackupNeed::of(options_)};
  DecodeSummary summary_{.listener = options_.warn, .limits_warnings = !options_.follow};
  BatchMerger merger_{sink_};
  Landmarks landmarks_;
  FullXid near_xid_{};
  std::optional<ArchiveMap> map_;
  std::optional<Follower> follower_;
  Witnesses witnesses_;

  std::unique_ptr<ClusterSource> source_;
  std::optional<ClusterHistory> cluster_;
  std::size_t events_done_ = 0;
  std::map<Oid, DatabaseDecoder> decoders_;
  std::size_t at_start_ = 0;  // how many of those

  Lsn first_scan_, end_;
  Lsn position_;  // every decoder that is not behind has been fed the records before this
  Lsn next_;      // after the last commit that was routed
  std::optional<DatabaseRouter> router_;
  std::optional<RecordReader> reader_;
  Lsn reader_end_;
  std::optional<Need> need_;
  std::set<Oid> behind_;  // the decoders that want earlier records
  std::set<Oid> unloaded_;
  DatabaseDecoder* speaker_ = nullptr;  // the one that may have given out a part of a transaction
};

}  // namespace

DecodeSummary decode_databases(Archive& archive, const DecodeOptions& options,
                               const DatabaseChoice& databases, ThreadPool& pool, ChangeSink& sink) {
  return ClusterRun(archive, options, databases, pool, sink).run();
}

}  // namespace walsift
