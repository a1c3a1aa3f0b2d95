#include "catalog/history/catalog_scan.h"

#include <algorithm>
#include <set>

#include "catalog/decode_row.h"
#include "pg/record/relmap.h"

namespace walsift {
namespace {

// Each pass may find earlier files of the catalogs, whose changes only another pass can read. A RelMap record
// holds just the new map; the old files are among those that its transaction drops, and the shape of their
// tuples tells which catalog they held.
class CatalogPass final : public ScanHandler {
 public:
  CatalogPass(Catalog& catalog, std::set<LocalFile>& unidentified, CatalogListener& listener)
      : catalog_(catalog), unidentified_(unidentified), listener_(listener) {}

  FileRole role(LocalFile file) override {
    if (catalog_.followed_catalog_in(file) != Oid{}) return FileRole::kCatalog;
    if (unidentified_.contains(file)) return FileRole::kRows;
    skipped_.insert(file);
    return FileRole::kSkip;
  }

  void observe(const Record& record) override {
    if (note_relation_map(catalog_, record)) remapping_xid_ = record.xid();
    listener_.observe(record);
  }

  void observe_shared(const Record& record) override { listener_.observe_shared(record); }
  void ended(const XactEnd& end, Lsn lsn, bool committed) override { listener_.ended(end, lsn, committed); }

  void commit(CommittedTransaction& transaction) override {
    const bool remaps = transaction.record.xid == remapping_xid_;
    if (remaps) note_dropped_files(transaction);
    if (!transaction.changes_catalog && !announces_catalog_change(transaction)) return;
    std::vector<LoggedCatalogChange> changes = read_changes(transaction, remaps);
    if (has_hidden_catalog_changes(transaction)) {
      changes.clear();
      if (listener_.needs(transaction)) note_shortfall(transaction);
    }
    listener_.commit(transaction, changes);
  }

  bool skipped_a_catalog_file() const {
    return std::ranges::any_of(skipped_, [&](LocalFile file) {
      return catalog_.followed_catalog_in(file) != Oid{} || unidentified_.contains(file);
    });
  }
  bool identified_a_file() const { return identified_; }
  FullXid oldest_partial() const { return oldest_partial_; }
  bool lacked_a_page() const { return lacked_page_; }

 private:
  std::vector<LoggedCatalogChange> read_changes(CommittedTransaction& transaction, bool remaps) {
    std::vector<LoggedCatalogChange> changes;
    while (const PendingChange* pending = transaction.changes.next()) {
      if (remaps && unidentified_.contains(pending->file)) identify(*pending);
      const Oid owner = catalog_.followed_catalog_in(pending->file);
      if (owner == Oid{} || pending->lacks_tuple()) continue;
      changes.push_back(
          {pending->lsn, decode_catalog_change(owner, pending->before, pending->after, catalog_.major)});
      catalog_.note_system_files(changes.back().change);
    }
    return changes;
  }

  void note_dropped_files(const CommittedTransaction& transaction) {
    for (const RelFile dropped : transaction.record.dropped_files) {
      const LocalFile file = catalog_.placement.local(dropped, transaction.lsn);
      if (catalog_.system_files.try_emplace(file).second) unidentified_.insert(file);
    }
  }

  void identify(const PendingChange& change) {
    if (change.kind != PendingChange::Kind::kInsert || change.after.empty()) return;
    catalog_.system_files[change.file] = mapped_catalog_of(change.after, catalog_.major);
    unidentified_.erase(change.file);
    identified_ = true;
  }

  void note_shortfall(const CommittedTransaction& transaction) {
    if (transaction.partial) oldest_partial_ = std::min(oldest_partial_, transaction.xid);
    lacked_page_ |= !transaction.partial;
  }

  Catalog& catalog_;
  std::set<LocalFile>& unidentified_;
  CatalogListener& listener_;
  std::set<LocalFile> skipped_;
  Xid remapping_xid_{};
  bool identified_ = false;
  FullXid oldest_partial_ = kMaxFullXid;
  bool lacked_page_ = false;
};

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

CatalogScanEnd scan_catalog_changes(const WalSource& wal, WalIndex& wal_index, Catalog& catalog,
                                    StartPoint start, Lsn end, FullXid near_xid, CatalogListener& listener) {
  std::set<LocalFile> unidentified;
  ScanOptions options{.start = start, .near_xid = near_xid};
  for (unsigned steps_back = 1;;) {
    listener.reset(options.start);
    const std::size_t moves = catalog.placement.moves.size();
    CatalogPass pass(catalog, unidentified, listener);
    Scanner scanner(wal, catalog.placement, options, pass);
    std::optional<WalError> damage;
    try {
      scanner.run(end);
    } catch (const WalError& error) {
      damage = error;
    }
    if (pass.skipped_a_catalog_file() || pass.identified_a_file() || catalog.placement.moves.size() != moves)
      continue;

    StartPoint earlier = options.start;
    if (pass.oldest_partial() != kMaxFullXid) earlier = wal_index.before(earlier.lsn, pass.oldest_partial());
    if (pass.lacked_a_page())
      earlier = wal_index.back(earlier.lsn, std::exchange(steps_back, steps_back * 2));
    if (earlier.lsn >= options.start.lsn && !(pass.lacked_a_page() && scanner.has_forgotten_pages())) {
      return {scanner.position(), damage};
    }
    if (earlier.lsn < options.start.lsn) options.start = earlier;
    if (pass.lacked_a_page()) options.keep_pages_until = kMaxLsn;
  }
}

}  // namespace walsift
