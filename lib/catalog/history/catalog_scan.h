#pragma once

#include <vector>

#include "catalog/catalog.h"
#include "redo/scanner.h"

namespace walsift {

// Whether the commit record shows that the transaction changed this database's catalogs. Unlike the changes
// themselves, that record is never out of reach.
bool announces_catalog_change(const CommittedTransaction& transaction);
// The user relations, schemas and enums whose definitions it may have changed.
std::vector<Oid> objects_announced(const CommittedTransaction& transaction, const Catalog& catalog);
// Whether it changed the catalog in ways that the WAL which was read does not show.
bool has_hidden_catalog_changes(const CommittedTransaction& transaction);

// Adds the files of a RelMap record to the catalog's `system_files`, and returns whether it was for them.
bool note_relation_map(Catalog& catalog, const Record& record);

struct LoggedCatalogChange {
  Lsn lsn;
  CatalogChange change;
};

class CatalogListener {
 public:
  virtual ~CatalogListener() = default;

  // The scan starts, or starts again: all that it told before is void.
  virtual void reset(const StartPoint& start) = 0;
  // Whether the scan should read further back, if it can, for all of this transaction's changes.
  virtual bool needs(const CommittedTransaction& transaction) const = 0;
  // For each transaction that changed a catalog. `changes` is empty if some are hidden.
  virtual void commit(const CommittedTransaction& transaction,
                      const std::vector<LoggedCatalogChange>& changes) = 0;
  virtual void observe(const Record& /*record*/) {}
  // As in ScanHandler.
  virtual void observe_shared(const Record& /*record*/) {}
  virtual void ended(const XactEnd& /*end*/, Lsn /*lsn*/, bool /*committed*/) {}
};

struct CatalogScanEnd {
  Lsn position;
  std::optional<WalError> damage;  // if that is what ended it
};

// Reads the catalog changes that commit from `start` to `end`. The catalog may be of any moment, as the scan
// finds out which files the catalogs had in the range. It adds them to the catalog, and leaves its rows
// alone.
CatalogScanEnd scan_catalog_changes(const WalSource& wal, WalIndex& wal_index, Catalog& catalog,
                                    StartPoint start, Lsn end, FullXid near_xid, CatalogListener& listener);

}  // namespace walsift
