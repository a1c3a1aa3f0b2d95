// Builds a type's description from catalog rows.
#pragma once

#include <set>
#include <unordered_map>

#include "catalog/catalog.h"
#include "catalog/catalog_directory.h"
#include "pg/types/type.h"

namespace walsift {

// What a type or a table was built from.
struct Provenance {
  // Stands for the names of all objects, on which a reg* type depends.
  static constexpr Oid kAllNames{UINT32_MAX};

  std::set<Oid> owners;  // of the catalog rows; see RowKey
  bool proven = true;

  template <class Row>
  void add(const Row& row) {
    owners.insert(row.key().owner);
    proven = proven && !row.unproven;
  }
  void add(const Provenance& other) {
    owners.insert(other.owners.begin(), other.owners.end());
    proven = proven && other.proven;
  }
};

Storage storage_of(std::int16_t length, char alignment);

// Builds types from a catalog that it borrows, and remembers them.
class TypeBuilder {
 public:
  explicit TypeBuilder(const Catalog& catalog);

  std::shared_ptr<const Type> type(Oid oid, Provenance& provenance);
  std::string schema_name(Oid oid, Provenance& provenance) const;
  std::string utf8(std::string_view name) const { return to_utf8(*encoding_, name); }

  // Call it for each catalog row that changes.
  void forget(Oid owner);
  // And this, once the catalog has the change. True if Provenance::kAllNames is to be forgotten.
  bool follow_names(const CatalogChange& change);

 private:
  struct Built {
    std::shared_ptr<const Type> type;
    Provenance provenance;
  };

  Type build(Oid oid, Provenance& provenance);
  void fill(Type& type, const TypeRow& row, Provenance& provenance);
  void fill_names(Type& type, Provenance& provenance);
  void fill_composite(Type& type, Oid relation, Provenance& provenance);

  const Catalog& catalog_;
  std::shared_ptr<const Encoding> encoding_;
  std::unordered_map<Oid, Built> built_;
  std::set<Oid> owners_;
  std::shared_ptr<const CatalogDirectory> directory_;  // once a type needs it
  int depth_ = 0;
};

// Turns the defaults that a snapshot has as text into their stored form, where the type allows. This must
// come before the catalog moves: the text of an enum holds only for the labels of the snapshot's moment.
void store_printed_defaults(Catalog& catalog);

}  // namespace walsift
