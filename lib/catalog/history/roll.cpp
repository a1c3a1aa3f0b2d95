#include "catalog/history/roll.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "base/option_names.h"
#include "catalog/history/catalog_scan.h"
#include "catalog/type_builder.h"

namespace walsift {
namespace {

constexpr int kFirstMajorWithChosenOids = 15;

// The sum of many changes: for each row, its first and its last state.
class NetChanges {
 public:
  // `certain` is false if the catalog may hold any state of the row in between.
  void add(const CatalogChange& change, bool certain) {
    if (change.before) {
      const auto [entry, is_new] = entries_.try_emplace(key_of(*change.before));
      if (is_new) entry->second.change.before = change.before;
      entry->second.change.after.reset();
      entry->second.certain &= certain;
      entry->second.last = *change.before;
      if (!entry->second.change.before && entry->second.certain)
        entries_.erase(entry);  // a temporary table's, mostly
    }
    if (change.after) {
      Entry& entry = entries_[key_of(*change.after)];
      entry.change.after = change.after;
      entry.certain &= certain;
      entry.last = *change.after;
    }
  }

  void redo(Catalog& catalog) const {
    for (const auto& [key, entry] : entries_) catalog.apply({entry.last, entry.change.after});
  }
  void undo(Catalog& catalog) const {
    for (const auto& [key, entry] : entries_) catalog.apply({entry.last, entry.change.before});
  }

  // Those that outlive the changes, yet are gone from a later catalog. `undo` brings back only a part of
  // them.
  std::vector<Oid> relations_dropped_unseen(const Catalog& catalog) const {
    std::vector<Oid> relations;
    for (const auto& [key, entry] : entries_) {
      const auto* relation = entry.change.after_as<ClassRow>();
      if (relation != nullptr && entry.change.before && catalog.find<ClassRow>(relation->oid) == nullptr)
        relations.push_back(relation->oid);
    }
    return relations;
  }

 private:
  using Key = std::pair<std::size_t, RowKey>;
  struct Entry {
    CatalogChange change;
    CatalogRow last;  // names the row even where it has neither state
    bool certain = true;
  };

  static Key key_of(const CatalogRow& row) {
    return {row.index(), std::visit([](const auto& typed) { return typed.key(); }, row)};
  }

  std::map<Key, Entry> entries_;
};

// Judges by its xmin whether a row of a snapshot was committed before the target.
class XminEvidence {
 public:
  explicit XminEvidence(const CatalogHistory& history)
      : horizon_(history.start.horizon), created_by_(history.created_by) {
    if (!history.running) return;
    const CatalogHistory::Running& running = *history.running;
    if (horizon_ == kMaxFullXid) horizon_ = static_cast<FullXid>(raw(running.next_xid));
    if (running.unlisted_since && precedes(*running.unlisted_since, narrow(horizon_)))
      horizon_ = static_cast<FullXid>(raw(*running.unlisted_since));
    late_.insert(running.xids.begin(), running.xids.end());
  }

  void take(const CatalogCommit& commit, bool before_target) {
    std::unordered_set<Xid>& xids = before_target ? early_ : late_;
    xids.insert(narrow(commit.xid));
    xids.insert(commit.subxids.begin(), commit.subxids.end());
  }

  // A frozen row keeps its xmin however often the counter wraps; those past the snapshot's xmax are such.
  bool proves(Xid xmin, const std::optional<XidSnapshot>& snapshot) const {
    if (raw(xmin) < 3 || early_.contains(xmin)) return true;
    if (created_by_ && precedes(xmin, *created_by_)) return true;  // it came with the template
    if (late_.contains(xmin) || horizon_ == kMaxFullXid) return false;
    return precedes(xmin, narrow(horizon_)) || (snapshot && !precedes(xmin, narrow(snapshot->xmax)));
  }

 private:
  FullXid horizon_;
  std::optional<Xid> created_by_;
  std::unordered_set<Xid> early_, late_;
};

// Takes one catalog from its moment to the target.
class Roller {
 public:
  Roller(RolledCatalog& result, CatalogMoment moment, const WalSource& wal, WalIndex& wal_index, Lsn target)
      : result_(result), moment_(std::move(moment)), wal_(wal), target_(target), wal_index_(wal_index) {}

  // Widens the stretch to what this catalog's history must cover.
  HistoryRequest plan(HistoryStretch& stretch, const std::optional<StartPoint>& redo) {
    if (wal_index_.floor(target_) > moment_.earliest) judge_earlier_gap();
    const Lsn first = std::max(std::min(target_, moment_.earliest), wal_index_.floor(target_));
    const StartPoint start = redo && redo->lsn == first && !moment_.xids
                                 ? *redo
                                 : wal_index_.before(first, moment_.xids ? moment_.xids->xmin : kMaxFullXid);
    if (start.lsn < stretch.start.lsn) stretch.start = start;
    stretch.end = std::max({stretch.end, target_, moment_.latest});
    return {&result_.catalog, [this](FullXid xid, Lsn commit) {
              return commit >= target_ || !moment_.reflects(xid, commit).value_or(false);
            }};
  }

  void roll(const CatalogHistory& history) {
    if (history.damage && history.end < target_) throw WalError(*history.damage);
    Findings found{.evidence = XminEvidence(history)};
    history.commits.for_each(Lsn{}, [&](const CatalogCommit& commit) { take(commit, found); });
    found.earlier.redo(result_.catalog);
    const std::vector<Oid> dropped = found.later.relations_dropped_unseen(result_.catalog);
    found.later.undo(result_.catalog);
    const bool has_gap = history.end + kLongPageHeaderSize < moment_.latest;
    if (has_gap) {
      doubt_rows_since(history, found);
      found.doubted.insert(found.doubted.end(), dropped.begin(), dropped.end());
    }
    judge_drops(history);
    for (const Oid relation : found.doubted) result_.catalog.set_unproven(relation, true);
    if (!result_.doubt) result_.doubt = found.doubt;
    result_.kept_commits = std::move(found.kept_commits);
    result_.database_events.clear();
    for (const DatabaseWatch::Event& event : history.database_events) {
      if (event.lsn >= moment_.latest && event.lsn < target_) result_.database_events.push_back(event);
    }
    if (has_gap) judge_database_row(history, found.evidence);
  }

  // For going on along another branch, where the same file numbers are given to other relations.
  void forget_later_files(const CatalogHistory& history) {
    for (const auto& [lsn, file] : history.created_files) {
      if (lsn >= target_) result_.catalog.system_files.erase(file);
    }
    DatabaseLocation& placement = result_.catalog.placement;
    placement.tablespace = placement.tablespace_at(target_);
    placement.moves.erase(placement.moves.lower_bound(target_), placement.moves.end());
  }

 private:
  struct Findings {
    NetChanges earlier, later;
    XminEvidence evidence;
    std::vector<Oid> doubted;
    std::optional<Doubt> doubt;
    std::map<Lsn, std::vector<Oid>> kept_commits;
  };

  void take(const CatalogCommit& commit, Findings& found) const {
    const bool early = commit.lsn < target_;
    found.evidence.take(commit, early);
    const std::optional<bool> reflected = moment_.reflects(commit.xid, commit.lsn);
    if (reflected == early) return;
    for (const LoggedCatalogChange& logged : commit.changes)
      (early ? found.earlier : found.later).add(logged.change, reflected.has_value());
    if (!commit.hidden) return;
    found.doubted.insert(found.doubted.end(), commit.announced.begin(), commit.announced.end());
    found.doubt = hidden_change_doubt(narrow(commit.xid), commit.lsn, commit.partial);
    if (!early && reflected.has_value()) found.kept_commits[commit.lsn] = commit.announced;
  }

  // The snapshot is older than the WAL. It knows nothing of what happened in between, unless nothing did.
  void judge_earlier_gap() {
    const StartPoint origin = wal_index_.origin(target_);
    if (moment_.xids && moment_.xids->running.empty() && origin.horizon <= moment_.xids->xmax) return;
    const std::string first = wal_.segment_name(moment_.earliest);
    const std::string last = wal_.segment_name(Lsn{origin.lsn.value - 1});
    result_.wholly_unproven = true;
    result_.doubt = {
        fmt::format("the WAL from the snapshot at {} up to {} is not all here", moment_.earliest.text(),
                    origin.lsn.text()),
        fmt::format("Add {}, or take a new snapshot.",
                    first == last ? "segment " + first : fmt::format("the segments {} to {}", first, last))};
  }

  void doubt_rows_since(const CatalogHistory& history, const Findings& found) {
    result_.catalog.for_each_origin(
        [&](RowOrigin& row) { row.unproven |= !found.evidence.proves(row.xmin, moment_.xids); });
    if (!found.doubt && !result_.doubt) result_.doubt_ends = moment_.latest;
    const Lsn missing =
        history.damage ? history.damage->lsn : std::max(history.end, wal_.archive.end(wal_.lineage));
    const std::string segment = wal_.segment_name(missing < moment_.latest ? missing : history.end);
    const bool is_damaged = history.damage && history.damage->fault != Fault::kMissingSegment;
    result_.doubt = {
        fmt::format("the WAL from {} up to the snapshot at {} is {}", history.end.text(),
                    moment_.latest.text(), is_damaged ? "damaged" : "not all here"),
        history.damage
            ? fmt::format("Add a sound copy of segment {}, or use an older snapshot.", segment)
            : fmt::format(
                  "Add segment {} and those after it: `SELECT pg_switch_wal()` has the server archive "
                  "its current one, or name its pg_wal folder as a further archive.",
                  segment)};
  }

  // CREATE DATABASE can be given the oid of a dropped one, and then brings old rows from its template.
  void judge_drops(const CatalogHistory& history) {
    for (const DatabaseWatch::Event& event : history.database_events) {
      if (event.kind != DatabaseWatch::Event::Kind::kDropped || event.lsn < target_ ||
          event.lsn >= moment_.earliest)
        continue;
      result_.wholly_unproven = true;
      result_.doubt_ends = kMaxLsn;
      result_.doubt = {fmt::format("{} at {}, and the snapshot is of a later one with the same oid",
                                   event.text, event.lsn.text()),
                       worded("Use a snapshot or backup from before that, or a later <start>.")};
    }
  }

  // The same may have happened in the WAL that is missing, unless the database's row is older than that.
  void judge_database_row(const CatalogHistory& history, const XminEvidence& evidence) {
    const std::optional<Xid> xmin = moment_.database_xmin;
    if (!xmin || evidence.proves(*xmin, moment_.xids) ||
        (history.newest_xid && !precedes(*history.newest_xid, *xmin)))
      return;
    result_.wholly_unproven |= result_.catalog.major >= kFirstMajorWithChosenOids;
    result_.database_events.push_back(
        {DatabaseWatch::Event::Kind::kNamesake, history.end,
         fmt::format(
             "the database was made or altered after the WAL's end at {}, so another may have had its name",
             history.end.text())});
  }

  RolledCatalog& result_;
  CatalogMoment moment_;
  const WalSource& wal_;
  Lsn target_;
  WalIndex& wal_index_;
};

struct RollingCatalog {
  RolledCatalog* result;
  CatalogMoment moment;
};

void roll_together(const std::vector<RollingCatalog>& catalogs, const WalSource& wal, Lsn target,
                   bool leaves_branch, const std::optional<StartPoint>& redo = {}) {
  HistoryStretch stretch{.start = {kMaxLsn}};
  for (const RollingCatalog& each : catalogs) {
    if (each.moment.xids) stretch.near_xid = each.moment.xids->xmax;
  }
  WalIndex wal_index(wal, stretch.near_xid);
  std::deque<Roller> rollers;
  std::vector<HistoryRequest> requests;
  for (const auto& [result, moment] : catalogs) {
    if (!moment.xids && moment.earliest == target && moment.latest == target) continue;
    requests.push_back(rollers.emplace_back(*result, moment, wal, wal_index, target).plan(stretch, redo));
  }
  const std::vector<CatalogHistory> histories = read_catalog_histories(wal, wal_index, requests, stretch);
  for (std::size_t i = 0; i < rollers.size(); ++i) {
    rollers[i].roll(histories[i]);
    if (leaves_branch) rollers[i].forget_later_files(histories[i]);
  }
}

// The lineage that the snapshot was taken on; nothing if the archive does not know it.
std::optional<Lineage> lineage_of(const CatalogMoment& moment, const WalSource& wal) {
  if (wal.lineage.passes(moment.timeline, moment.latest)) return wal.lineage;
  if (moment.timeline != 1 && !wal.archive.history(moment.timeline)) return std::nullopt;
  return wal.archive.lineage(moment.timeline);
}

}  // namespace

void check_same_cluster(const Catalog& catalog, const std::string& path, const Archive& archive) {
  const ClusterIdentity& cluster = archive.identity();
  if (catalog.system_id == cluster.system_id && catalog.major == cluster.major->number) return;
  throw Error(
      fmt::format("\"{}\"", path),
      fmt::format(
          "it is of another cluster (system identifier {}, PostgreSQL {}) than the WAL ({}, PostgreSQL {})",
          catalog.system_id, catalog.major, cluster.system_id, cluster.major->number),
      "Take it from the server that wrote this WAL, or from a physical standby or backup of that server.");
}

Doubt hidden_change_doubt(Xid xid, Lsn commit, bool partial) {
  const std::string subject =
      fmt::format("transaction {}, which commits at {}, changed the catalog", raw(xid), commit.text());
  if (partial)
    return {subject + " and began before the available WAL",
            worded("Add earlier segments, or use a later snapshot and a later <start>.")};
  return {subject + " on pages that the WAL does not show",
          worded("Turn full_page_writes on, and use a later snapshot and a later <start>.")};
}

std::vector<RolledCatalog> roll_catalogs(std::vector<Snapshot> snapshots, const WalSource& wal, Lsn target,
                                         std::optional<StartPoint> redo) {
  std::vector<RolledCatalog> results(snapshots.size());
  std::vector<RollingCatalog> rolling;
  for (std::size_t i = 0; i < snapshots.size(); ++i) {
    store_printed_defaults(snapshots[i].catalog);
    CatalogMoment& moment = snapshots[i].moment;
    RolledCatalog& result = results[i];
    result = {.catalog = std::move(snapshots[i].catalog), .named_at = moment.latest};
    const std::optional<Lineage> own = lineage_of(moment, wal);
    if (!own) {
      result.wholly_unproven = true;
      result.doubt = {
          fmt::format("the snapshot is of timeline {}, which the archive does not know", moment.timeline),
          fmt::format("Add {:08X}.history to the archive.", moment.timeline)};
    } else if (const Lsn fork = own->fork_from(wal.lineage); fork < moment.latest) {
      // Back along its own branch to what the two have in common, and forwards from there.
      const Lsn common = std::min(fork, target);
      WalSource own_wal = wal;
      own_wal.lineage = *own;
      roll_together({{&result, moment}}, own_wal, common, /*leaves_branch=*/true);
      result.doubt_ends = kMaxLsn;
      moment = CatalogMoment::at(own->timeline_at(common), common);
    }
    rolling.push_back({&result, moment});
  }
  roll_together(rolling, wal, target, /*leaves_branch=*/false, redo);
  for (RolledCatalog& result : results) {
    if (result.wholly_unproven) result.catalog.for_each_origin([](RowOrigin& row) { row.unproven = true; });
  }
  return results;
}

RolledCatalog roll_catalog(Snapshot snapshot, const WalSource& wal, Lsn target,
                           std::optional<StartPoint> redo) {
  std::vector<Snapshot> snapshots;
  snapshots.push_back(std::move(snapshot));
  return std::move(roll_catalogs(std::move(snapshots), wal, target, redo).front());
}

}  // namespace walsift
