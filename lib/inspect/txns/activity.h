// What each transaction did, by table.
#pragma once

#include <memory>

#include "inspect/txns/ddl_log.h"

namespace walsift {

// What is known of the catalog. Both are null without one.
struct CatalogFacts {
  const RelationNames* names = nullptr;
  const DdlLog* ddl = nullptr;
};

// What the records of one xid have done so far.
class Activity {
 public:
  // The record must be decoded if it belongs to a heap, to Storage or to Database.
  void take_effects(const Record& record, const CatalogFacts& catalog);
  // Adds a subtransaction's effects.
  void absorb(Activity&& other);
  // Fills in `tables`, `catalogs` and `ddl`, given the files that its commit drops.
  void describe(std::span<const RelFile> dropped, const CatalogFacts& catalog, Transaction& into) const;

  bool drops_database() const { return storage_ && !storage_->dropped_databases.empty(); }

 private:
  // Rare, and so kept apart: there may be millions of open subtransactions.
  struct Storage {
    std::vector<TableRows> created, emptied;
    std::vector<Oid> created_databases, dropped_databases;
  };

  void take_rows(const Record& record, const CatalogFacts& catalog);
  void take_storage(const Record& record, const CatalogFacts& catalog);
  void take_database(const Record& record);
  void add_rows(const TableRows& rows);
  Storage& storage();
  void describe_database(const CatalogFacts& catalog, Transaction& into) const;
  void describe_rows(Transaction& into) const;

  std::vector<TableRows> rows_;  // sorted by file and name
  std::unique_ptr<Storage> storage_;
};

}  // namespace walsift
