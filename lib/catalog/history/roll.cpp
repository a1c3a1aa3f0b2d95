#include "catalog/history/roll.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "catalog/history/catalog_scan.h"
#include "catalog/type_builder.h"
#include "pg/record/standby.h"
#include "pg/record/storage.h"

namespace walsift {
namespace {

using Sight = CatalogMoment::Sight;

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
  explicit XminEvidence(FullXid horizon) : horizon_(horizon) {}

  void take(const RunningXacts& running) {
    if (std::exchange(has_running_, true)) return;
    if (horizon_ == kMaxFullXid) horizon_ = static_cast<FullXid>(raw(running.next_xid));
    if (running.subxids_overflowed && precedes(running.oldest_running_xid, narrow(horizon_))) {
      horizon_ = static_cast<FullXid>(raw(running.oldest_running_xid));
    }
    late_.insert(running.xids.begin(), running.xids.end());
    late_.insert(running.subxids.begin(), running.subxids.end());
  }

  void take(const XactEnd& commit, bool before_target) {
    std::unordered_set<Xid>& xids = before_target ? early_ : late_;
    xids.insert(commit.xid);
    xids.insert(commit.subxids.begin(), commit.subxids.end());
  }

  // A frozen row keeps its xmin however often the counter wraps; those past the snapshot's xmax are such.
  bool proves(Xid xmin, const std::optional<XidSnapshot>& snapshot) const {
    if (raw(xmin) < 3 || early_.contains(xmin)) return true;
    if (late_.contains(xmin) || horizon_ == kMaxFullXid) return false;
    return precedes(xmin, narrow(horizon_)) || (snapshot && !precedes(xmin, narrow(snapshot->xmax)));
  }

 private:
  FullXid horizon_;
  bool has_running_ = false;
  std::unordered_set<Xid> early_, late_;
};

class Roller final : public CatalogListener {
 public:
  Roller(RolledCatalog& result, const CatalogMoment& moment, const WalSource& wal, Lsn target)
      : result_(result), moment_(moment), wal_(wal), target_(target), wal_index_(wal, near_xid()) {}

  void roll() {
    if (!moment_.xids && moment_.earliest == target_ && moment_.latest == target_) return;
    if (wal_index_.floor(target_) > moment_.earliest) judge_earlier_gap();
    const Lsn first = std::max(std::min(target_, moment_.earliest), wal_index_.floor(target_));
    const StartPoint start = wal_index_.before(first, moment_.xids ? moment_.xids->xmin : kMaxFullXid);
    const CatalogScanEnd end = scan_catalog_changes(wal_, wal_index_, result_.catalog, start,
                                                    std::max(target_, moment_.latest), near_xid(), *this);
    if (end.damage && end.position < target_) throw WalError(*end.damage);
    found_.earlier.redo(result_.catalog);
    const std::vector<Oid> dropped = found_.later.relations_dropped_unseen(result_.catalog);
    found_.later.undo(result_.catalog);
    if (end.position + kLongPageHeaderSize < moment_.latest) {
      doubt_rows_since(end);
      found_.doubted.insert(found_.doubted.end(), dropped.begin(), dropped.end());
    }
    for (const Oid relation : found_.doubted) result_.catalog.set_unproven(relation, true);
    if (!result_.doubt) result_.doubt = found_.doubt;
    result_.database_events = std::move(found_.database_events);
    result_.kept_commits = std::move(found_.kept_commits);
  }

  void reset(const StartPoint& start) override {
    found_ = {.evidence = XminEvidence(start.horizon)};
    database_.emplace(result_.catalog, "");
  }

  void observe_shared(const Record& record) override { database_->observe_shared(record); }

  void ended(const XactEnd& end, Lsn lsn, bool committed) override {
    for (const DatabaseWatch::Event& event : database_->ended(end, lsn, committed)) note(event);
  }

  bool needs(const CommittedTransaction& transaction) const override {
    return transaction.lsn >= target_ || moment_.sight(transaction.xid, transaction.lsn) != Sight::kSeen;
  }

  void commit(const CommittedTransaction& transaction,
              const std::vector<LoggedCatalogChange>& changes) override {
    const bool early = transaction.lsn < target_;
    found_.evidence.take(transaction.record, early);
    const Sight sight = moment_.sight(transaction.xid, transaction.lsn);
    if (sight == (early ? Sight::kSeen : Sight::kUnseen)) return;
    for (const LoggedCatalogChange& logged : changes) {
      (early ? found_.earlier : found_.later).add(logged.change, sight != Sight::kEither);
    }
    if (!has_hidden_catalog_changes(transaction)) return;
    const std::vector<Oid> relations = objects_announced(transaction, result_.catalog);
    found_.doubted.insert(found_.doubted.end(), relations.begin(), relations.end());
    found_.doubt = hidden_change_doubt(transaction.record.xid, transaction.lsn, transaction.partial);
    if (!early && sight == Sight::kSeen) found_.kept_commits[transaction.lsn] = relations;
  }

  void observe(const Record& record) override {
    if (const auto drop = database_->observe(record)) note(*drop);
    if (record.rmgr() == Rmgr::kStandby && standby_op(record.info()) == StandbyOp::kRunningXacts) {
      found_.evidence.take(parse_running_xacts(record));
    }
    if (record.rmgr() == Rmgr::kStorage && storage_op(record.info()) == StorageOp::kCreate &&
        record.lsn() >= target_) {
      const StorageCreate create = parse_storage_create(record);
      const DatabaseLocation& placement = result_.catalog.placement;
      if (create.fork == Fork::kMain && create.file.database == placement.database)
        found_.later_files.push_back(placement.local(create.file, record.lsn()));
    }
  }

  // For going on along another branch, where the same file numbers are given to other relations.
  void forget_later_files() {
    for (const LocalFile file : found_.later_files) result_.catalog.system_files.erase(file);
    DatabaseLocation& placement = result_.catalog.placement;
    placement.tablespace = placement.tablespace_at(target_);
    placement.moves.erase(placement.moves.lower_bound(target_), placement.moves.end());
  }

 private:
  struct Findings {
    NetChanges earlier, later;
    XminEvidence evidence{kMaxFullXid};
    std::vector<Oid> doubted;
    std::vector<LocalFile> later_files;
    std::optional<Doubt> doubt;
    std::map<Lsn, std::vector<Oid>> kept_commits;
    std::vector<DatabaseWatch::Event> database_events;
  };

  void note(const DatabaseWatch::Event& event) {
    if (event.lsn >= moment_.latest && event.lsn < target_) found_.database_events.push_back(event);
  }

  FullXid near_xid() const { return moment_.xids ? moment_.xids->xmax : FullXid{}; }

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

  void doubt_rows_since(const CatalogScanEnd& end) {
    result_.catalog.for_each_origin(
        [&](RowOrigin& row) { row.unproven |= !found_.evidence.proves(row.xmin, moment_.xids); });
    if (!found_.doubt && !result_.doubt) result_.doubt_ends = moment_.latest;
    const Lsn missing = end.damage ? end.damage->lsn : std::max(end.position, wal_.archive.end(wal_.lineage));
    const std::string segment = wal_.segment_name(missing < moment_.latest ? missing : end.position);
    const bool is_damaged = end.damage && end.damage->fault != Fault::kMissingSegment;
    result_.doubt = {
        fmt::format("the WAL from {} up to the snapshot at {} is {}", end.position.text(),
                    moment_.latest.text(), is_damaged ? "damaged" : "not all here"),
        end.damage ? fmt::format("Add a sound copy of segment {}, or use an older snapshot.", segment)
                   : fmt::format(
                         "Add segment {} and those after it: `SELECT pg_switch_wal()` has the server archive "
                         "its current one, or name its pg_wal folder as a further archive.",
                         segment)};
  }

  RolledCatalog& result_;
  const CatalogMoment& moment_;
  const WalSource& wal_;
  Lsn target_;
  WalIndex wal_index_;
  Findings found_;
  std::optional<DatabaseWatch> database_;
};

// The lineage that the snapshot was taken on; nothing if the archive does not know it.
std::optional<Lineage> lineage_of(const CatalogMoment& moment, const WalSource& wal) {
  if (wal.lineage.timeline_at(Lsn{moment.latest.value - 1}) == moment.timeline ||
      wal.lineage.timeline_at(moment.latest) == moment.timeline) {
    return wal.lineage;
  }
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
            "Add earlier segments, or use a later snapshot and a later --start."};
  return {subject + " on pages that the WAL does not show",
          "Turn full_page_writes on, and use a later snapshot and a later --start."};
}

RolledCatalog roll_catalog(Snapshot snapshot, const WalSource& wal, Lsn target) {
  store_printed_defaults(snapshot.catalog);
  RolledCatalog result{.catalog = std::move(snapshot.catalog), .named_at = snapshot.moment.latest};
  CatalogMoment moment = snapshot.moment;
  const std::optional<Lineage> own = lineage_of(moment, wal);
  if (!own) {
    result.wholly_unproven = true;
    result.doubt = {
        fmt::format("the snapshot is of timeline {}, which the archive does not know", moment.timeline),
        fmt::format("Add {:08X}.history to the archive.", moment.timeline)};
  } else if (const Lsn fork = own->fork_from(wal.lineage); fork < moment.latest) {
    // Back along its own branch to what the two have in common, and forwards from there.
    const Lsn common = std::min(fork, target);
    const WalSource own_wal{wal.archive, *own, wal.pool, wal.memory};
    Roller back(result, moment, own_wal, common);
    back.roll();
    back.forget_later_files();
    result.doubt_ends = kMaxLsn;
    moment = CatalogMoment::at(own->timeline_at(common), common);
  }
  Roller(result, moment, wal, target).roll();
  if (result.wholly_unproven) result.catalog.for_each_origin([](RowOrigin& row) { row.unproven = true; });
  return result;
}

}  // namespace walsift
