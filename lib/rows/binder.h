#pragma once

#include <unordered_map>

#include "catalog/table_builder.h"
#include "rows/selection.h"

namespace walsift {

// Gives each version of a table its bindings, and remembers them for the next version.
class Binder {
 public:
  Binder(TableBuilder& builder, Selector* selector, BindingsByTable held)
      : builder_(builder), selector_(selector), held_(std::move(held)) {}

  // The builder's table, and its parents, with their bindings. Null if there is no such table.
  std::shared_ptr<const Table> table(Oid oid);
  const BindingsByTable& held() const { return held_; }

  void commit() { earlier_.clear(); }
  // Takes back what was bound since the last commit, and returns the tables that this concerns.
  std::vector<Oid> roll_back();

 private:
  struct Version {
    std::shared_ptr<const Table> built, bound;
  };

  std::shared_ptr<const Table> bind(const Table& built);
  void lend_to_root(Table& partition);
  void hold(Oid table, const Bindings& bindings);

  TableBuilder& builder_;
  Selector* selector_;
  BindingsByTable held_, earlier_;
  std::unordered_map<Oid, Version> versions_;
};

}  // namespace walsift
