// Tells from a transaction's catalog changes what its DDL did to the relations' files.
//
// TRUNCATE, a rewrite, SET TABLESPACE and pg_repack all give a pg_class row another file. Only where that
// file comes from tells them apart.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "catalog/catalog.h"

namespace walsift {

// A relation has got another file.
struct NewFile {
  enum class Cause : std::uint8_t {
    kEmptied,    // the file is new and empty, as after TRUNCATE
    kRewritten,  // a transient table was filled, and gives up its file
    kSwapped,    // it was another lasting relation's, as in pg_repack
    kMoved,      // it is a copy in another tablespace
  };

  Cause cause{};
  Lsn filled_since;  // for kRewritten
};

// For all catalog changes of one transaction, in their order.
class DdlClassifier {
 public:
  // `catalog` is as the change finds it.
  std::optional<NewFile> take(const Catalog& catalog, const CatalogChange& change, Lsn lsn);

  // Whether a rewrite is filling this file now.
  bool is_filling(LocalFile file) const { return filling_.contains(file); }
  // Whether all that it inserts, updates and deletes there only copies the table's rows, as REPACK
  // (CONCURRENTLY) does. The records are those of ALTER TABLE's rewrite, but that one first changes a column,
  // the persistence or the access method.
  bool only_copies(LocalFile file) const { return copies_.contains(file); }
  // Whether this transaction has given the file to a relation.
  bool is_new(LocalFile file) const { return new_files_.contains(file); }

 private:
  std::map<LocalFile, Lsn> filling_;
  std::set<LocalFile> new_files_, left_files_, copies_;
  std::set<Oid> redefined_;  // the relations whose columns have changed
};

}  // namespace walsift
