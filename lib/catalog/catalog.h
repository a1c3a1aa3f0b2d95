// The system catalogs of one database, in memory.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <tuple>
#include <unordered_map>

#include "catalog/system_rows.h"
#include "pg/types/money.h"

namespace walsift {

struct DatabaseInfo {
  std::string name;
  int encoding = 0;
  std::string collation;  // "C" only if the default collation orders by bytes
  MoneyFormat money;
  std::map<Oid, std::string> roles;  // as the source had them: they do not follow the WAL
};

// One database's catalogs at one moment. Names are in the server's encoding.
class Catalog {
 public:
  template <class Row>
  using Rows = std::map<RowKey, Row>;

  // The rows that describe one object.
  template <class Row>
  struct Parts {
    typename Rows<Row>::const_iterator first, last;

    auto begin() const { return first; }
    auto end() const { return last; }
  };

  std::uint64_t system_id = 0;
  int major = 0;
  DatabaseInfo database;
  DatabaseLocation placement;
  // Files of system catalogs that no pg_class row names: those in the relation map, and all earlier ones,
  // since a transaction may commit after the file that it wrote to was replaced. 0 if it is unknown whose.
  std::map<LocalFile, Oid> system_files;

  void put(CatalogRow row);
  void apply(const CatalogChange& change);
  void note_system_files(const CatalogChange& change);

  template <class Row>
  const Rows<Row>& all() const {
    return std::get<Rows<Row>>(rows_);
  }
  template <class Row>
  const Row* find(Oid oid) const {
    const auto found = all<Row>().find({oid});
    return found == all<Row>().end() ? nullptr : &found->second;
  }
  template <class Row>
  Parts<Row> parts(Oid owner) const {
    return {all<Row>().lower_bound({owner}), all<Row>().upper_bound({owner, UINT32_MAX})};
  }

  // Whether its source knew the catalogs of LaterRow. If not, it has just what the WAL has added to them.
  bool has_later_rows() const { return find<AccessMethodRow>(kHeapAccessMethod) != nullptr; }
  // Whether a source should read that catalog, once it has read those before it.
  template <class Row>
  bool needs() const {
    if constexpr (std::is_base_of_v<OptionalRow, Row>) return stores_values_of(Row::kReferences);
    return true;
  }
  template <class Row>
  bool follows() const {
    return !std::is_base_of_v<OptionalRow, Row> || !all<Row>().empty();
  }
  // Whether the relation's access method stores rows as `heap` does.
  bool is_heap(const ClassRow& relation) const;

  // The relation whose pg_class row names the file.
  const ClassRow* relation_in(LocalFile file) const;
  // The followed catalog that has, or had, this file; else 0.
  Oid followed_catalog_in(LocalFile file) const;
  // The table that an index or a TOAST table serves, else `relation` itself.
  Oid table_of(Oid relation) const;

  void set_unproven(Oid relation, bool unproven);
  void for_each_origin(const std::function<void(RowOrigin&)>& visit);

 private:
  template <class... Row>
  using AllRows = std::tuple<Rows<Row>...>;

  void erase(const CatalogRow& row);
  bool stores_values_of(std::span<const Oid> types) const;

  WithRowTypes<AllRows> rows_;
  std::unordered_map<LocalFile, Oid> by_file_;
  std::unordered_map<Oid, Oid> served_;  // index or TOAST table -> its table
};

}  // namespace walsift
