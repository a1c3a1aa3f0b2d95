// The SQL that makes a set of tables again, as they were defined at a PageSource's position.
//
// Every name in it has its schema, so it must run with an empty search_path, in UTF-8. It never drops or
// overwrites. It runs even if something cannot be spelt: that part is then left out, and declared.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "catalog/definition/system_catalogs.h"

namespace walsift {

struct WantedTable {
  Oid oid{};
  std::optional<std::vector<std::int16_t>> columns;  // by attnum, if not all of them
  bool has_all_rows = true;                          // else no foreign key can point at it
};

struct DefinitionOptions {
  // Partitioned tables count too. One whose parent is not among them stands alone, with all its columns.
  std::vector<WantedTable> tables;
  std::string into;        // if set, the schema of all tables, with their indexes and sequences
  bool data_only = false;  // the tables exist: only `targets`, and the sequences' values in `after_rows`
  // Rows may be missing or doubled. A constraint or an index that they break then costs a warning, not the
  // rows.
  bool rows_are_in_doubt = false;
};

// Where a table's rows go.
struct CopyTarget {
  std::string name;                   // quoted, with its schema
  std::vector<std::int16_t> columns;  // by attnum; those that the server will generate are not among them
};

// What the database has that is no part of a table. Triggers, rules, grants and the policies that are
// left out are those of the wanted tables.
struct OtherObjects {
  std::size_t functions = 0, views = 0, triggers = 0, rules = 0, policies = 0, grants = 0, large_objects = 0;
};

struct Definitions {
  // Whole lines: statements, and comments that repeat the shortfalls.
  std::string before_rows, after_rows;
  // A partitioned table has no entry. A column whose type is printed as hex has become text, unless
  // `data_only` is set.
  std::map<Oid, CopyTarget> targets;
  // One sentence each, which may hold any character of a user's name.
  std::vector<std::string> shortfalls;  // parts of a definition that are lost; the status must show them
  std::vector<std::string> notes;       // what follows from the choice of tables, rows and columns
  OtherObjects others;
};

// Call it before `PageSource::release`. Throws UsageError if two tables would get one name.
Definitions define_tables(SystemCatalogs& catalogs, const DefinitionOptions& options);

}  // namespace walsift
