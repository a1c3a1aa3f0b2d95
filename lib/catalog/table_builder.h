// Builds a table's definition from catalog rows.
#pragma once

#include "catalog/table.h"
#include "catalog/type_builder.h"

namespace walsift {

// A table, materialized view or partitioned table that a user made.
bool is_user_table(const ClassRow& relation);
bool is_view_or_foreign(const ClassRow& relation);

// Its values may be infinite or NaN, or of a shape that an export's column cannot hold.
bool may_not_fit(const Column& column);

struct BuiltTable {
  std::shared_ptr<const Table> table;
  Provenance provenance;
};

// Builds table definitions from a catalog that it borrows, and remembers them.
class TableBuilder {
 public:
  explicit TableBuilder(const Catalog& catalog) : catalog_(catalog), types_(catalog) {}

  // Null unless `oid` is a user table.
  const BuiltTable* table(Oid oid);

  // Call it for each catalog row that changes. Returns the tables that were built from rows of `owner`.
  std::vector<Oid> forget(Oid owner);
  bool follow_names(const CatalogChange& change) { return types_.follow_names(change); }

 private:
  Table build(const ClassRow& relation, Provenance& provenance);
  void add_column(Table& table, const AttributeRow& attribute, Provenance& provenance);
  void locate_rows(Table& table, const ClassRow& relation, Provenance& provenance) const;
  void add_key(Table& table, Provenance& provenance) const;
  void add_parents(Table& table, const ClassRow& relation, Provenance& provenance);

  const Catalog& catalog_;
  TypeBuilder types_;
  std::unordered_map<Oid, BuiltTable> built_;
  std::unordered_map<Oid, std::set<Oid>> dependents_;
  int depth_ = 0;
};

// Whether two versions of a table have the same columns and key. Names of tables and parents do not count.
bool same_shape(const Table& a, const Table& b);

}  // namespace walsift
