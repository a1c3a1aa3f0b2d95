// Reads the history of catalogs out of the WAL, for any number of databases in one pass.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "catalog/history/catalog_history.h"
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
// The same for the record with which CREATE DATABASE copied its files, or those of its template. Returns
// whether that was not known yet.
bool note_template(DatabaseLocation& placement, const Record& record);

struct HistoryRequest {
  // It may be of any moment, as the scan finds out which files the catalogs had in the stretch. It adds those
  // to the catalog, and leaves its rows alone.
  Catalog* catalog = nullptr;
  // Whether the scan should read further back, if it can, for all the changes of this commit.
  std::function<bool(FullXid, Lsn)> needs;
};

// Something else that is to see the records of the pass.
struct PassGuest {
  std::function<bool(const RelFile&)> follows;
  std::function<void(const Record&)> take;
};

struct HistoryStretch {
  StartPoint start;
  Lsn end;
  FullXid near_xid{};
  std::optional<PassGuest> guest;
};

// One history for each request. Damage only ends them.
std::vector<CatalogHistory> read_catalog_histories(const WalSource& wal, WalIndex& wal_index,
                                                   std::span<const HistoryRequest> requests,
                                                   HistoryStretch stretch);

}  // namespace walsift
