#include "catalog/history/catalog_scan.h"

#include <algorithm>
#include <deque>
#include <set>

#include "base/memory_shares.h"
#include "catalog/decode_row.h"
#include "pg/record/database.h"
#include "pg/record/relmap.h"
#include "pg/record/standby.h"
#include "pg/record/storage.h"
#include "redo/database_router.h"

namespace walsift {
namespace {

void keep_newest(std::optional<Xid>& newest, Xid xid) {
  if (xid != Xid{} && (!newest || precedes(*newest, xid))) newest = xid;
}

// Each pass may find earlier files of the catalogs, whose changes only another pass can read. A RelMap record
// holds just the new map; the old files are among those that its transaction drops, and the shape of their
// tuples tells which catalog they held.
class CatalogPass final : public ScanHandler {
 public:
  CatalogPass(const WalSource& wal, const HistoryRequest& request, const ScanOptions& options,
              std::set<LocalFile>& unidentified)
      : catalog_(*request.catalog),
        request_(request),
        unidentified_(unidentified),
        known_moves_(catalog_.placement.moves.size()),
        history_{.commits = {catalog_.major, kValueShare.of(wal.memory)}, .start = options.start},
        database_(catalog_, ""),
        scanner_(wal, catalog_.placement, options, *this) {}

  Scanner& scanner() { return scanner_; }
  CatalogHistory& history() { return history_; }
  const DatabaseLocation& placement() const { return catalog_.placement; }

  FileRole role(LocalFile file) override {
    if (catalog_.followed_catalog_in(file) != Oid{}) return FileRole::kCatalog;
    if (unidentified_.contains(file)) return FileRole::kRows;
    skipped_.insert(file);
    return FileRole::kSkip;
  }

  void observe(const Record& record) override {
    if (note_relation_map(catalog_, record)) remapping_xid_ = record.xid();
    if (const auto drop = database_.observe(record)) history_.database_events.push_back(*drop);
    if (const auto made = parse_new_database(record); made && made->database == catalog_.placement.database)
      history_.created_by = record.xid();
    if (record.rmgr() == Rmgr::kStandby && standby_op(record.info()) == StandbyOp::kRunningXacts &&
        !history_.running) {
      note_running(parse_running_xacts(record));
    }
    if (record.rmgr() == Rmgr::kStorage && storage_op(record.info()) == StorageOp::kCreate) {
      const StorageCreate create = parse_storage_create(record);
      if (create.fork == Fork::kMain && create.file.database == catalog_.placement.database)
        history_.created_files.emplace_back(record.lsn(),
                                            catalog_.placement.local(create.file, record.lsn()));
    }
  }

  void observe_shared(const Record& record) override { database_.observe_shared(record); }

  void ended(const XactEnd& end, Lsn lsn, bool committed) override {
    keep_newest(history_.newest_xid, end.xid);
    std::ranges::move(database_.ended(end, lsn, committed), std::back_inserter(history_.database_events));
  }

  void commit(CommittedTransaction& transaction) override {
    const bool remaps = transaction.record.xid == remapping_xid_;
    if (remaps) note_dropped_files(transaction);
    if (!transaction.changes_catalog && !announces_catalog_change(transaction)) return;
    const bool hidden = has_hidden_catalog_changes(transaction);
    const Packed<Xid> subxids = transaction.record.subxids;
    history_.commits.add_commit(
        {.xid = transaction.xid,
         .lsn = transaction.lsn,
         .partial = transaction.partial,
         .hidden = hidden,
         .subxids = {subxids.begin(), subxids.end()},
         .announced = hidden ? objects_announced(transaction, catalog_) : std::vector<Oid>{}});
    read_changes(transaction, remaps, hidden);
    if (hidden && request_.needs(transaction.xid, transaction.lsn)) note_shortfall(transaction);
  }

  // Whether it has learnt of a file that the same stretch must be read again for.
  bool has_learnt() const {
    return identified_ || catalog_.placement.moves.size() != known_moves_ ||
           std::ranges::any_of(skipped_, [&](LocalFile file) {
             return catalog_.followed_catalog_in(file) != Oid{} || unidentified_.contains(file);
           });
  }

  // Returns whether reading from further back, or keeping more pages, may show the changes that were hidden.
  // `next` is then made to do so.
  bool widen_scan(ScanOptions& next, WalIndex& wal_index, unsigned steps_back) const {
    StartPoint earlier = history_.start;
    if (oldest_partial_ != kMaxFullXid) earlier = wal_index.before(earlier.lsn, oldest_partial_);
    if (lacked_page_) earlier = wal_index.back(earlier.lsn, steps_back);
    if (earlier.lsn >= history_.start.lsn && !(lacked_page_ && scanner_.has_forgotten_pages())) return false;
    if (earlier.lsn < next.start.lsn) next.start = earlier;
    if (lacked_page_) next.keep_pages_until = kMaxLsn;
    return true;
  }
  bool lacked_a_page() const { return lacked_page_; }

 private:
  void note_running(const RunningXacts& running) {
    CatalogHistory::Running& noted = history_.running.emplace(running.next_xid);
    if (running.subxids_overflowed) noted.unlisted_since = running.oldest_running_xid;
    noted.xids.assign(running.xids.begin(), running.xids.end());
    noted.xids.insert(noted.xids.end(), running.subxids.begin(), running.subxids.end());
  }

  void read_changes(CommittedTransaction& transaction, bool remaps, bool hidden) {
    while (const PendingChange* pending = transaction.changes.next()) {
      if (unidentified_.contains(pending->file)) identify(*pending, remaps);
      const Oid owner = catalog_.followed_catalog_in(pending->file);
      if (owner == Oid{} || pending->lacks_tuple() || (pending->before.empty() && pending->after.empty()))
        continue;
      if (!hidden) history_.commits.add_change(pending->lsn, owner, pending->before, pending->after);
      if (owner == ClassRow::kOid)
        note_files(decode_catalog_change(owner, pending->before, pending->after, catalog_.major));
    }
  }

  // A file that pg_class has named was in no relation map.
  void note_files(const CatalogChange& change) {
    catalog_.note_system_files(change);
    if (const auto* const relation = change.before_as<ClassRow>()) unidentified_.erase(relation->file());
  }

  void note_dropped_files(const CommittedTransaction& transaction) {
    for (const RelFile dropped : transaction.record.dropped_files) {
      const LocalFile file = catalog_.placement.local(dropped, transaction.lsn);
      if (catalog_.system_files.try_emplace(file).second) unidentified_.insert(file);
    }
  }

  // A rewrite itself inserts into the other three, but pg_proc's old file shows only in earlier transactions.
  void identify(const PendingChange& change, bool remaps) {
    const Bytes tuple = change.after.empty() ? change.before : change.after;
    const bool tells = remaps ? change.kind == PendingChange::Kind::kInsert : catalog_.follows<FunctionRow>();
    if (!tells || tuple.empty()) return;
    catalog_.system_files[change.file] = mapped_catalog_of(tuple, catalog_.major);
    unidentified_.erase(change.file);
    identified_ = true;
  }

  void note_shortfall(const CommittedTransaction& transaction) {
    if (transaction.partial) oldest_partial_ = std::min(oldest_partial_, transaction.xid);
    lacked_page_ |= !transaction.partial;
  }

  Catalog& catalog_;
  const HistoryRequest& request_;
  std::set<LocalFile>& unidentified_;
  std::size_t known_moves_;
  CatalogHistory history_;
  DatabaseWatch database_;
  std::set<LocalFile> skipped_;
  Xid remapping_xid_{};
  bool identified_ = false;
  FullXid oldest_partial_ = kMaxFullXid;
  bool lacked_page_ = false;
  Scanner scanner_;
};

struct PassEnd {
  Lsn position;
  std::optional<WalError> damage;
};

PassEnd run_alone(Scanner& scanner, Lsn end) {
  try {
    scanner.run(end);
  } catch (const WalError& damage) {
    return {scanner.position(), damage};
  }
  return {scanner.position()};
}

PassEnd run_together(const WalSource& wal, std::deque<CatalogPass>& passes, const ScanOptions& options,
                     const HistoryStretch& stretch) {
  const std::optional<PassGuest>& guest = stretch.guest;
  std::optional<Xid> newest_xid;
  const auto observe = [&](const Record& record) {
    if (record.rmgr() == Rmgr::kTransaction) keep_newest(newest_xid, record.xid());
    if (guest) guest->take(record);
  };
  DatabaseRouter router(wal, {.start = options.start, .near_xid = options.near_xid, .observe = observe});
  std::map<Oid, CatalogPass*> by_database;
  for (CatalogPass& pass : passes) {
    by_database[pass.placement().database] = &pass;
    router.add(pass.placement().database, [&pass](const std::shared_ptr<const RecordChunk>& part) {
      pass.scanner().feed(part);
      pass.scanner().drain();
    });
  }
  ReadOptions read = router.read_options(options.start.lsn, stretch.end);
  read.follows = [&](const TouchedFile& touched, Lsn lsn) {
    const auto found = by_database.find(touched.file.database);
    return (found != by_database.end() &&
            found->second->role(found->second->placement().local(touched.file, lsn)) != FileRole::kSkip) ||
           (guest && guest->follows(touched.file));
  };
  PassEnd end{options.start.lsn};
  if (stretch.end <= options.start.lsn) return end;
  RecordReader reader(wal.archive, std::move(read), wal.pool);
  try {
    while (const auto chunk = reader.next()) {
      router.take(chunk);
      end.position = chunk->records.back().lsn + 1;
    }
    end.position = std::max(end.position, reader.position());
  } catch (const WalError& damage) {
    end.damage = damage;
  }
  for (CatalogPass& pass : passes) keep_newest(pass.history().newest_xid, newest_xid.value_or(Xid{}));
  return end;
}

// A message for a catalog cache names its row only by this hash of the key: MurmurHash3's last step.
std::uint32_t cache_hash(Oid key) {
  std::uint32_t hash = raw(key);
  hash = (hash ^ hash >> 16) * 0x85EBCA6B;
  hash = (hash ^ hash >> 13) * 0xC2B2AE35;
  return hash ^ hash >> 16;
}

}  // namespace

bool announces_catalog_change(const CommittedTransaction& transaction) {
  return !transaction.record.invalidations.empty();
}

std::vector<Oid> objects_announced(const CommittedTransaction& transaction, const Catalog& catalog) {
  std::set<Oid> objects;
  std::set<std::uint32_t> hashes;
  for (const Invalidation message : transaction.record.invalidations) {
    if (message.tag >= 0) hashes.insert(message.words[1]);
    if (message.tag == Invalidation::kRelation && Oid{message.words[1]} >= kFirstUserOid)
      objects.insert(Oid{message.words[1]});
  }
  for (const auto& [key, schema] : catalog.all<NamespaceRow>()) {
    if (hashes.contains(cache_hash(schema.oid))) objects.insert(schema.oid);
  }
  for (const auto& [key, label] : catalog.all<EnumRow>()) {
    if (hashes.contains(cache_hash(label.oid))) objects.insert(label.type);
  }
  return {objects.begin(), objects.end()};
}

bool has_hidden_catalog_changes(const CommittedTransaction& transaction) {
  return transaction.lacks_catalog_tuple || (transaction.partial && announces_catalog_change(transaction));
}

bool note_relation_map(Catalog& catalog, const Record& record) {
  if (record.rmgr() != Rmgr::kRelMap) return false;
  const RelMapUpdate update = parse_relmap_update(record);
  if (update.database != catalog.placement.database) return false;
  for (const RelMapping mapping : parse_relation_map(update.map)) {
    catalog.system_files[{.number = mapping.file_number}] = mapping.relation;
  }
  return true;
}

// A copy has a record for each tablespace, and only the template's own tablespace can become another.
bool note_template(DatabaseLocation& placement, const Record& record) {
  const DatabaseCreate copy = parse_new_database(record).value_or(DatabaseCreate{});
  if (copy.source_database == Oid{} || copy.database != placement.database_at(record.lsn())) return false;
  const auto later = placement.templates.upper_bound(record.lsn());
  const bool is_known =
      later != placement.templates.begin() && std::prev(later)->second == copy.source_database;
  const Lsn first = is_known ? std::prev(later)->first : record.lsn();
  placement.templates[first] = copy.source_database;
  const bool moves = copy.tablespace != copy.source_tablespace &&
                     placement.moves.try_emplace(first, copy.source_tablespace, copy.tablespace).second;
  return !is_known || moves;
}

// The databases whose pass fell short share the next one.
std::vector<CatalogHistory> read_catalog_histories(const WalSource& wal, WalIndex& wal_index,
                                                   std::span<const HistoryRequest> requests,
                                                   HistoryStretch stretch) {
  std::map<std::size_t, CatalogHistory> done;
  std::vector<std::set<LocalFile>> unidentified(requests.size());
  ScanOptions options{.start = stretch.start, .near_xid = stretch.near_xid, .skips_idle_ends = true};
  for (unsigned steps_back = 1; done.size() < requests.size() || stretch.guest; stretch.guest.reset()) {
    WalSource share = wal;
    share.memory /= std::max<std::size_t>(requests.size() - done.size(), 1);
    std::vector<std::size_t> open;
    std::deque<CatalogPass> passes;
    for (std::size_t i = 0; i < requests.size(); ++i) {
      if (done.contains(i)) continue;
      open.push_back(i);
      passes.emplace_back(share, requests[i], options, unidentified[i]);
    }
    const PassEnd end = requests.size() == 1 && !stretch.guest
                            ? run_alone(passes.front().scanner(), stretch.end)
                            : run_together(wal, passes, options, stretch);
    bool went_back_for_a_page = false;
    for (std::size_t i = 0; i < passes.size(); ++i) {
      CatalogPass& pass = passes[i];
      if (pass.has_learnt()) continue;
      went_back_for_a_page |= pass.lacked_a_page();
      if (pass.widen_scan(options, wal_index, steps_back)) continue;
      pass.history().end = end.position;
      pass.history().damage = end.damage;
      done.emplace(open[i], std::move(pass.history()));
    }
    if (went_back_for_a_page) steps_back *= 2;
  }
  std::vector<CatalogHistory> histories;
  histories.reserve(done.size());
  for (auto& [index, history] : done) histories.push_back(std::move(history));
  return histories;
}

}  // namespace walsift
