// The user's tables, kept in step with the catalog.
#pragma once

#include <set>
#include <unordered_map>

#include "catalog/table_builder.h"
#include "rows/decode.h"
#include "rows/tables/binder.h"

namespace walsift {

// A user table as it was last announced.
struct KnownTable {
  std::shared_ptr<const Table> table;  // null if there is no such table
  bool selected = false;
  bool proven = true;
};

struct TableTransition {
  KnownTable before, after;
};

// The user tables, kept in step with a catalog that changes row by row. One DDL statement changes many rows,
// so the tables follow only when they are told to settle.
class Schema {
 public:
  Schema(Catalog& catalog, const Selection& selection)
      : Schema(catalog, selection, selection.held, selection.excluded) {}
  Schema(Catalog& catalog, const Selection& selection, BindingsByTable held, ExclusionsByTable excluded);

  const Catalog& catalog() const { return catalog_; }
  const KnownTable* find(Oid oid) const;
  std::vector<KnownTable> all() const;  // by oid
  const BindingsByTable& bindings() const { return binder_.held(); }
  const ExclusionsByTable& exclusions() const { return binder_.excluded(); }

  // Whether no table can be meant by the selection that is unproven, or that the catalog lacks.
  bool selection_is_certain() const;

  void apply(CatalogChange change);
  void set_unproven(Oid relation, bool unproven);
  bool settled() const { return unsettled_.empty(); }
  // The tables that may have changed, in the order in which they were first touched.
  std::vector<TableTransition> settle();

  // The changes since the last call either stay, or are taken back.
  void commit();
  void roll_back();

 private:
  void touch(Oid owner);
  KnownTable build(Oid oid);

  Catalog& catalog_;
  const Selection& selection_;
  TableBuilder builder_;
  Binder binder_;
  std::unordered_map<Oid, KnownTable> known_;
  std::vector<Oid> unsettled_;
  std::set<Oid> unsettled_set_;
  std::vector<CatalogChange> applied_;
};

// The DDL steps that lead from one version of a table to the other; none if nothing that shows has changed.
std::vector<Notice> describe(const TableTransition& transition);

}  // namespace walsift
