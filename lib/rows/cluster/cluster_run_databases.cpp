// Where a run over several databases starts, and which of them have a decoder as they come and go.

#include "rows/cluster/cluster_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "rows/source/initial_load.h"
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

}  // namespace

void ClusterRun::prepare() {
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

void ClusterRun::open_first_databases(const StartPoint& records) {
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
void ClusterRun::roll_catalogs_to_start(const std::vector<const DatabaseLife*>& chosen) {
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

DatabaseDecoder& ClusterRun::add_decoder(const DatabaseLife& life, const StartPoint& records, Lsn next) {
  const std::size_t memory = memory_share(wal_.memory, at_start_, decoders_.size());
  return decoders_
      .try_emplace(life.row.oid, ClusterContext{wal_, options_, sources_, merger_, summary_}, life,
                   DatabaseStart{records, next, near_xid_, memory})
      .first->second;
}

void ClusterRun::begin() {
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

void ClusterRun::take_event(const ClusterHistory::Event& event) {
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
void ClusterRun::open_later_database(const DatabaseLife& life, Lsn lsn) {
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

}  // namespace walsift
