#pragma once

#include <unordered_map>
#include <vector>

#include "catalog/history/catalog_scan.h"
#include "catalog/history/roll.h"
#include "pg/types/encoding.h"

namespace walsift {

// In UTF-8.
struct RelationName {
  std::string schema;
  std::string name;

  bool operator==(const RelationName&) const = default;
  std::string qualified() const { return schema + "." + name; }
};

RelationName name_of(const ClassRow& relation, const Catalog& catalog, const Encoding& encoding);
// The partitioned tables that a partition belongs to, the nearest first.
std::vector<RelationName> ancestors_of(const ClassRow& relation, const Catalog& catalog,
                                       const Encoding& encoding);

// What a file held. While a rewrite fills a new file, that counts as the file which it will replace.
struct FileName {
  Oid relation{};
  char kind = 0;  // relkind
  RelationName name;
  // The table that an index or a TOAST table serves; for any other relation, itself.
  Oid table{};
  RelationName table_name;
  std::vector<RelationName> ancestors;  // of that table

  bool operator==(const FileName&) const = default;
};

// Follows the catalog in the pass that FileNames makes anyway.
class CatalogWatcher {
 public:
  virtual ~CatalogWatcher() = default;

  // The pass starts, or starts again: all that it told before is void.
  virtual void reset(const Catalog& catalog) = 0;
  // `catalog` is as the change finds it.
  virtual void change(const Catalog& catalog, const LoggedCatalogChange& logged) = 0;
  // After the transaction's changes.
  virtual void commit(const Catalog& catalog, const CommittedTransaction& transaction) = 0;
};

// The names that the files of one database had over a range of WAL.
class FileNames {
 public:
  // `rolled` is the catalog at `start`. Costs a pass over the range, which damage only ends.
  FileNames(RolledCatalog rolled, FullXid near_xid, const WalSource& wal, Lsn start, Lsn end,
            CatalogWatcher* watcher = nullptr);

  // Null for another database's file, one whose making was rolled back, and one that missing WAL hides.
  // Safe to call from several threads.
  const FileName* find(const RelFile& file, Lsn lsn) const;
  // Every name that `find` can give.
  std::vector<const FileName*> all() const;

  Oid database() const { return placement_.database; }
  const std::string& database_name() const { return database_name_; }
  // Set if WAL is missing, so that some files go without their names.
  const std::optional<Doubt>& doubt() const { return doubt_; }

 private:
  class Recorder;
  struct Period {
    Lsn start;
    FileName name;
  };

  std::string database_name_;
  DatabaseLocation placement_;
  std::unordered_map<LocalFile, std::vector<Period>> periods_;
  std::optional<Doubt> doubt_;
};

}  // namespace walsift
