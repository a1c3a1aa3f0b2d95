// The names that tables and columns have had in any database of a cluster.
//
// A copy of a template has the template's oids and attnums, but only the names of the moment. These lead back
// from there to the names that the user's hashes and exclusions go by.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "catalog/table.h"

namespace walsift {

struct Rename {
  enum class Kind : std::uint8_t {
    kSchema,
    kTable,
    kColumn,
    kMove,    // `part` is the schema that the table has left
    kDetach,  // `part` is the parent that it has left
    kUnseen,  // the WAL does not show what was done to it
  };

  Oid object{};
  Kind kind{};
  std::uint32_t part = 0;  // of a column, its attnum
  std::string from, to;    // in the server's encoding; `to` is empty if it was dropped

  auto operator<=>(const Rename&) const = default;
};

struct Renames {
  std::set<Rename> all;
  // The tables that other databases have, by schema and name. One of the same name is taken to share their
  // history, as after a dump and restore.
  std::multimap<std::pair<std::string, std::string>, Oid> namesakes;

  // For `Table::earlier`. Throws if that cannot be told.
  std::vector<std::shared_ptr<const Table>> earlier_versions(const Table& table,
                                                             const Catalog& catalog) const;
};

}  // namespace walsift
