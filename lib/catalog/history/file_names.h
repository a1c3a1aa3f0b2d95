// What each file of a database was called at each LSN.
#pragma once

#include <unordered_map>
#include <vector>

#include "catalog/history/catalog_history.h"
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

// The names that the files of one database had over a range of WAL.
class FileNames {
 public:
  // `first` is the catalog at `start`, and the one that `history` was read with.
  FileNames(const Catalog& first, const CatalogHistory& history, Lsn start);

  // Null for another database's file, one whose making was rolled back, and one that missing WAL hides.
  // Safe to call from several threads.
  const FileName* find(const RelFile& file, Lsn lsn) const;
  // Every name that `find` can give.
  std::vector<const FileName*> all() const;

  // Whether the database had a table that a user made.
  bool has_user_tables() const { return has_user_tables_; }

 private:
  class Recorder;
  struct Period {
    Lsn start;
    FileName name;
  };

  DatabaseLocation placement_;
  std::unordered_map<LocalFile, std::vector<Period>> periods_;
  bool has_user_tables_ = false;
};

}  // namespace walsift
