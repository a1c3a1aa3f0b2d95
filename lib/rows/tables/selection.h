// Which tables a run is about.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "catalog/table.h"

namespace walsift {

struct Renames;

// What the decoder asks of the user's table entries. Tables come with their bindings.
class Selector {
 public:
  virtual ~Selector() = default;

  // The bindings of a version of a table, given those of the version before. Its parents are bound already.
  virtual Bindings bind(const Table& table, const Bindings& held) = 0;
  // Those that a partition lends to the root that no entry covers.
  virtual Bindings lend(const Table& partition, const Table& root) const = 0;

  // The entries without wildcards that have this name.
  virtual std::vector<std::string> entries_naming(std::string_view schema, std::string_view name) const = 0;
  // Whether an entry without wildcards holds the table.
  virtual bool is_named(const Table& table) const = 0;
  // Whether a table that inherits from this one is selected through it.
  virtual bool covers_children(const Table& table) const = 0;
  virtual bool lists_columns(const Table& table) const = 0;
  // Warnings of what the entries cannot mean for it, or no longer do.
  virtual std::vector<std::string> remarks(const Table& table) const = 0;
};

// What the decoder asks of the user's exclusions.
class Excluder {
 public:
  virtual ~Excluder() = default;

  // The exclusions of a bound version of a table, given those of the version before. Its parents have theirs.
  virtual Exclusions exclude(const Table& table, const Exclusions& held) = 0;
  // Whether a hold from an earlier run is that of a pattern which this run has too.
  virtual bool has(const Exclusion& held) const = 0;
  // Warnings of what stays excluded under a name that no longer says so.
  virtual std::vector<std::string> remarks(const Table& table) const = 0;
};

// A publication of all tables, or of a schema, leaves out materialized views and unlogged tables.
inline bool is_publishable(const Table& table) { return table.kind != 'm' && table.logged; }

// Says which tables are wanted.
struct Selection {
  std::shared_ptr<Selector> selector;  // null selects every user table
  // If no entry has a wildcard: how many different tables they name.
  std::optional<std::size_t> literal_count;
  // Bindings that were made at another moment, as by an earlier run. Their tables need not exist yet.
  BindingsByTable held;
  // By the oid of a schema that a publication has: what each table in it gets, whatever the schema is called.
  std::map<Oid, Bindings> schemas;
  // If set, only the tables that it accepts are wanted.
  std::function<bool(const Table&)> admits;
  std::shared_ptr<Excluder> excluder;      // null leaves nothing out
  ExclusionsByTable excluded;              // as `held`
  std::shared_ptr<const Renames> renames;  // those from before the database's first row, if they matter

  bool selects(const Table& table) const {
    return (!selector || table.is_bound()) && !table.is_excluded() && (!admits || admits(table));
  }
};

}  // namespace walsift
