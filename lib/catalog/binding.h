// What ties a table entry to a table through renames.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "pg/ids.h"

namespace walsift {

// The hold of one table entry on one table. Names make it; from then on it goes by the table's oid and the
// columns' numbers, which outlast every rename.
struct Binding {
  // What a name in the entry's column list or row filter stands for.
  struct ColumnName {
    static constexpr std::int16_t kNotFound = 0;
    static constexpr std::int16_t kDropped = -1;  // from the parent, before the binding came to this table

    std::string name;
    std::int16_t number = kNotFound;

    bool operator==(const ColumnName&) const = default;
  };

  std::string entry;       // its text
  bool published = false;  // the entry is a publication's
  int level = 0;           // it came from a partitioned table this far above
  int generation = 0;      // or from an inheritance parent this far above
  bool lent = false;       // or from a partition: it shapes this table, but does not select it
  std::vector<ColumnName> columns;
  std::int16_t first_columns = 0;  // how many the table had when it was bound, dropped ones included

  bool operator==(const Binding&) const = default;
  bool is_own() const { return level == 0 && generation == 0 && !lent; }
};

using Bindings = std::vector<Binding>;
using BindingsByTable = std::map<Oid, Bindings>;

// The hold of one exclusion on one table: it leaves out all of it, or some columns.
struct Exclusion {
  std::string pattern;
  bool whole_table = false;
  std::set<std::int16_t> columns;  // none if the table has had no column that the pattern matches

  bool operator==(const Exclusion&) const = default;
};

using Exclusions = std::vector<Exclusion>;
using ExclusionsByTable = std::map<Oid, Exclusions>;

}  // namespace walsift
