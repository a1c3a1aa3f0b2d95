#include "rows/cluster/database_scout.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/option_names.h"
#include "pg/record/standby.h"
#include "pg/record/xlog.h"
#include "redo/database_router.h"
#include "rows/cluster/chosen_cluster.h"
#include "rows/follower.h"
#include "rows/source/snapshot_source.h"
#include "wal/range/resolve.h"

namespace walsift {
namespace {

// An export goes on from so many redo points before its latest.
constexpr unsigned kRedoPointsBack = 3;

class DatabaseScout {
 public:
  DatabaseScout(Archive& archive, const DecodeOptions& options, const DatabaseChoice& choice,
                ThreadPool& pool, ScoutedCluster known, RecordFeed& feed, const ScoutListener& listener)
      : archive_(archive),
        options_(options),
        choice_(choice),
        feed_(feed),
        listener_(listener),
        cluster_(std::move(known)),
        wal_{archive, archive.lineage(options.range.timeline), pool, options.memory} {}

  void run() {
    const bool is_first = cluster_.restart == Lsn{};
    const ResolvedRange range = is_first ? find_first_databases() : resume();
    end_ = range.end;
    if (options_.follow) follower_.emplace(archive_, wal_, *map_, options_, range.awaited_until);
    for (ScoutedDatabase& database : cluster_.databases) {
      if (database.dropped == Lsn{}) choose(database, database.name);
    }
    if (follower_) warn_of_unmatched(" at the start");
    start_scan(index().back(cluster_.restart, is_first ? 1 : kRedoPointsBack));
    listener_.on_change(cluster_);
    for (std::optional<Need> need = scan(); need && meet(*need);) need = scan();
    if (*options_.stop) return;
    const std::vector<UsageError> errors = unmatched();
    if (errors.size() == choice_.patterns().size()) throw UsageError(errors.front());
    warn_of_unmatched("");
  }

 private:
  // Starting

  ResolvedRange find_first_databases() {
    Sources sources(options_.source, wal_, BackupNeed::of(options_));
    if (options_.follow) await_since(archive_, wal_, options_.range, options_.stop);
    near_xid_ = sources.near_xid();
    map_.emplace(wal_, near_xid_);
    RangeDefaults defaults;
    if (sources.builds_on_backup())
      defaults.start = options_.initial_load ? sources.backup().end() : sources.backup().start();
    ResolvedRange range = resolve_range(options_.range, defaults, time_rules(options_, wal_), wal_, index());
    const std::unique_ptr<ClusterSource> source =
        open_cluster(sources, options_.source, index(), range.start);
    const ClusterHistory history(*source, wal_, index(), range.start);
    for (const DatabaseLife& life : history.databases()) {
      const std::string& name = life.name_at(range.start);
      if (life.created >= range.start || life.dropped < range.start || name.empty()) continue;
      cluster_.databases.push_back({life.row.oid, name});
      if (!life.name_in_source.empty()) choose(cluster_.databases.back(), life.name_in_source);
    }
    cluster_.system_id = archive_.identity().system_id;
    cluster_.changed = range.start;
    set_restart(source->redo_before(range.start, index()).lsn);
    return range;
  }

  ResolvedRange resume() {
    if (cluster_.system_id != archive_.identity().system_id) {
      throw Error(fmt::format("the folder has databases of the cluster {}, and this WAL is of another, {}",
                              cluster_.system_id, archive_.identity().system_id),
                  worded("Give that cluster's archive, or give <out> another folder."));
    }
    map_.emplace(wal_, near_xid_);
    leave_abandoned_wal(archive_.lineage(cluster_.timeline).fork_from(wal_.lineage));
    CommitRange asked = options_.range;
    asked.start = cluster_.restart;
    asked.since.reset();
    return resolve_range(asked, {}, time_rules(options_, wal_), wal_, index());
  }

  void leave_abandoned_wal(Lsn fork) {
    if (fork < cluster_.changed) {
      throw Error(
          fmt::format("timeline {} branches off at {}, before a database was made, renamed or dropped",
                      wal_.lineage.tip(), fork.text()),
          worded("Give <out> another folder, or stay on the old one with <timeline> {}.", cluster_.timeline));
    }
    if (fork <= cluster_.restart) set_restart(index().before(fork).lsn);
  }

  void set_restart(Lsn lsn) {
    cluster_.restart = lsn;
    cluster_.timeline = wal_.lineage.timeline_at(std::max(lsn, Lsn{cluster_.changed.value - 1}));
  }

  // Reading

  void start_scan(const StartPoint& start) {
    if (start.horizon != kMaxFullXid) near_xid_ = start.horizon;
    position_ = start.lsn;
    reader_.reset();
    rows_.emplace();
    shared_writers_.clear();
    routes_.clear();
    router_.emplace(wal_, DatabaseRouter::Options{.start = start,
                                                  .near_xid = near_xid_,
                                                  .index = &index(),
                                                  .observe = [this](const Record& each) { observe(each); }});
    stretch_ = {};
    feed_.begin(wal_.lineage, position_);
    for (const ScoutedDatabase& database : cluster_.databases) {
      if (database.dropped == Lsn{} || database.dropped >= position_) connect(database, position_);
    }
  }

  void connect(const ScoutedDatabase& database, Lsn since) {
    const bool is_followed = database.is_followed(choice_);
    if (std::exchange(routes_[database.oid], is_followed) || !is_followed) return;
    router_.value().add(database.oid, [this, oid = database.oid](const auto& part) {
      stretch_.records[oid].push_back(part);
    });
    feed_.serve(database.oid, since);
  }

  std::optional<Need> scan() try {
    std::optional<Need> need = follower_ ? follower_->start_reading(cluster_.changed) : std::nullopt;
    while (!need) {
      read(follower_ ? follower_->readable_end(end_) : end_);
      if (!follower_ || position_ >= end_ || *options_.stop) break;
      feed_.set_resting(true);
      need = follower_->await_wal(cluster_.changed, no_witnesses_);
    }
    return need;
  } catch (const WalError& damage) {
    return need::SoundWal{damage};
  }

  void read(Lsn end) {
    if (end <= position_) return;
    if (!reader_ || std::exchange(reader_end_, end) != end) open_reader(end);
    while (const auto chunk = reader_.value().next()) {
      router_.value().take(chunk);
      pass_on(chunk->records.back().lsn + 1);
      if (*options_.stop) return;
    }
    pass_on(std::max(position_, reader_.value().position()));
  }

  void open_reader(Lsn end) {
    reader_end_ = end;
    ReadOptions read = router_.value().read_options(position_, end);
    read.polling = options_.follow;
    read.follows = [this](const TouchedFile& touched, Lsn) {
      const auto route = routes_.find(touched.file.database);
      return route == routes_.end() || route->second ||
             router_.value().is_older_than_start(touched.oldest_writer);
    };
    reader_.emplace(archive_, std::move(read), wal_.pool);
  }

  void pass_on(Lsn end) {
    stretch_.end = position_ = end;
    stretch_.listing = archive_.listing();
    feed_.add(std::exchange(stretch_, {}), *options_.stop);
    listener_.on_progress(end);
  }

  // Returns whether to scan again.
  bool meet(const Need& need) {
    if (const auto* const timeline = std::get_if<need::NewTimeline>(&need)) {
      follower_.value().switch_to(*timeline);
      leave_abandoned_wal(timeline->fork);
      listener_.on_change(cluster_);
    } else if (const auto* const wal = std::get_if<need::SoundWal>(&need)) {
      if (position_ >= cluster_.restart && !(follower_ && follower_->relists_for(*wal)))
        throw WalError(wal->error);
    } else {
      return false;
    }
    const StartPoint redo = index().before(cluster_.restart);
    start_scan({cluster_.restart, redo.lsn == cluster_.restart ? redo.horizon : kMaxFullXid});
    return true;
  }

  // Databases come and go

  void observe(const Record& record) {
    if (!record.blocks().empty()) {
      if (record.blocks().front().file.database != Oid{}) return;
      rows_.value().observe_shared(record);
      if (record.xid() != Xid{}) shared_writers_.try_emplace(record.xid(), record.lsn());
    } else if (record.rmgr() == Rmgr::kTransaction) {
      const XactOp op = xact_op(record.info());
      if (!shared_writers_.empty() && (is_commit(op) || is_abort(op))) take_end(record, is_commit(op));
    } else if (record.rmgr() == Rmgr::kStandby && standby_op(record.info()) == StandbyOp::kRunningXacts) {
      const Xid oldest = parse_running_xacts(record).oldest_running_xid;
      std::erase_if(shared_writers_, [oldest](const auto& writer) { return precedes(writer.first, oldest); });
    } else if (record.rmgr() == Rmgr::kXlog && is_checkpoint(xlog_op(record.info()))) {
      take_redo_point(parse_checkpoint(record).redo);
    }
  }

  // A later run must see all of a rename that is under way.
  void take_redo_point(Lsn redo) {
    const auto is_older = [redo](const auto& writer) { return writer.second < redo; };
    if (redo <= cluster_.restart || std::ranges::any_of(shared_writers_, is_older)) return;
    set_restart(redo);
    listener_.on_change(cluster_);
  }

  void take_end(const Record& record, bool commits) {
    const XactEnd end = parse_xact_end(record);
    shared_writers_.erase(end.xid);
    for (const Xid xid : end.subxids) shared_writers_.erase(xid);
    const std::vector<DatabaseRowChange> changes = rows_.value().ended(end, commits);
    if (changes.empty() || record.lsn() < cluster_.changed) return;
    for (const DatabaseRowChange& change : changes) take_row(change, record.lsn());
    cluster_.changed = record.lsn() + 1;
    set_restart(cluster_.restart);
    listener_.on_change(cluster_);
  }

  void take_row(const DatabaseRowChange& change, Lsn commit) {
    std::vector<ScoutedDatabase>& all = cluster_.databases;
    const auto known = std::ranges::find_if(all, [&](const ScoutedDatabase& each) {
      return each.oid == change.database && each.dropped == Lsn{};
    });
    if (change.to.empty()) {
      if (known != all.end()) known->dropped = commit;
      return;
    }
    const bool is_new = known == all.end();
    ScoutedDatabase& database = is_new ? all.emplace_back(ScoutedDatabase{.oid = change.database}) : *known;
    database.name = decode_database(to_bytes(change.tuple), wal_.major().number).name();
    const bool was_chosen = !database.chosen_as.empty();
    choose(database, database.name);
    if (!was_chosen && (is_new || !database.chosen_as.empty())) database.since = commit + 1;
    connect(database, commit + 1);
  }

  // Nobody can connect to template0, so it never has tables.
  void choose(ScoutedDatabase& database, const std::string& name) const {
    if (!database.is_followed(choice_) && choice_.matches(name) && name != "template0")
      database.chosen_as = name;
  }

  std::vector<UsageError> unmatched() const {
    std::set<std::string> names;
    for (const ScoutedDatabase& database : cluster_.databases)
      names.insert({database.name, database.chosen_as});
    return unmatched_databases(std::move(names), choice_);
  }

  void warn_of_unmatched(std::string_view when) const {
    for (const UsageError& error : unmatched())
      options_.warn(fmt::format("{}{}. {}", error.cause(), when, error.remedy()));
  }

  WalIndex& index() { return map_.value().index(); }

  Archive& archive_;
  const DecodeOptions& options_;
  const DatabaseChoice& choice_;
  RecordFeed& feed_;
  const ScoutListener& listener_;
  ScoutedCluster cluster_;
  WalSource wal_;
  FullXid near_xid_{};
  std::optional<ArchiveMap> map_;
  std::optional<Follower> follower_;
  Witnesses no_witnesses_;  // each database has its own
  Lsn end_;

  // These are of one scan.
  Lsn position_, reader_end_;
  std::optional<DatabaseRouter> router_;
  std::optional<RecordReader> reader_;
  std::optional<DatabaseRowWatch> rows_;
  std::map<Xid, Lsn> shared_writers_;  // the open transactions that have changed a shared catalog, and where
  std::map<Oid, bool> routes_;         // whether each known database has one
  RecordFeed::Stretch stretch_;
};

}  // namespace

void scout_databases(Archive& archive, const DecodeOptions& options, const DatabaseChoice& choice,
                     ThreadPool& pool, ScoutedCluster known, RecordFeed& feed,
                     const ScoutListener& listener) {
  DatabaseScout(archive, options, choice, pool, std::move(known), feed, listener).run();
}

}  // namespace walsift
