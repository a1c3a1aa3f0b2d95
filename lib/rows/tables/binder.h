// Carries table entries from one version of a table to the next.
#pragma once

#include <unordered_map>

#include "catalog/table_builder.h"
#include "rows/tables/selection.h"

namespace walsift {

// Gives each version of a table its bindings and exclusions, and remembers them for the next version.
class Binder {
 public:
  Binder(const Catalog& catalog, TableBuilder& builder, const Selection& selection, BindingsByTable held,
         ExclusionsByTable excluded)
      : catalog_(catalog),
        builder_(builder),
        selection_(selection),
        held_(std::move(held)),
        excluded_(std::move(excluded)) {}

  // The builder's table, and its parents, with their bindings. Null if there is no such table.
  std::shared_ptr<const Table> table(Oid oid);
  const BindingsByTable& held() const { return held_; }
  const ExclusionsByTable& excluded() const { return excluded_; }

  void commit() {
    earlier_.clear();
    excluded_earlier_.clear();
    knows_all_ = true;
  }
  // Takes back what was bound since the last commit, and returns the tables that this concerns.
  std::vector<Oid> roll_back();

 private:
  struct Version {
    std::shared_ptr<const Table> built, bound;
  };

  std::shared_ptr<const Table> bind(const Table& built);
  Bindings held_or_published(const Table& table) const;
  Exclusions exclusions_by_likeness(const Table& table) const;
  void succeed(Table& table, const Bindings& held) const;
  void bequeath(const Table& table);
  void lend_to_root(Table& partition);
  void hold(Oid table, const Bindings& bindings);
  void hold_exclusions(Oid table, const Exclusions& exclusions);

  const Catalog& catalog_;
  TableBuilder& builder_;
  const Selection& selection_;
  BindingsByTable held_, earlier_;
  ExclusionsByTable excluded_, excluded_earlier_;
  std::unordered_map<Oid, Version> versions_;
  bool knows_all_ = false;  // so a table with no version has just been made
};

}  // namespace walsift
