// The design that the user asks for a table, as it was written.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "pg/ids.h"
#include "rows/filter/table_entry.h"
#include "sink/columnar/layout.h"

namespace walsift {

// In the order of Mode.
inline constexpr std::array<std::string_view, 3> kModeNames = {"current", "history", "keep-deleted"};

// A piece of ClickHouse's SQL.
struct DesignExpression {
  std::string text;
  std::vector<std::string> names;     // of the columns that it reads
  std::vector<std::string> expiring;  // of a TTL: those that decide when a row is deleted
  std::string hazard;                 // of a TTL: what in it could bring an older version of a row back
};

struct ColumnDesign {
  std::string name;
  std::string type, codec;  // ClickHouse's; empty for the default
  std::optional<bool> hash;
};

struct TableDesign {
  TablePattern pattern;
  std::string place;  // in the user's file, for messages
  std::string name, database;
  std::optional<Mode> mode;
  std::vector<DesignExpression> order_by;
  DesignExpression partition_by, ttl;
  std::vector<std::string> settings;
  std::vector<ColumnDesign> columns;

  bool hashes() const {
    return std::ranges::any_of(columns, [](const ColumnDesign& column) { return column.hash == true; });
  }
};

// What a designed table and its columns have come to be called in one of several databases. A database that
// is made later has those names from its beginning.
struct LaterNames {
  struct Tie {
    std::string written, now;  // the design's name for a column, and the later one unless it is gone
    std::int16_t number = 0;
    bool is_hashed = false;
  };

  Oid oid{};                                   // a copy of a template has the template's numbers
  std::string schema, table;                   // empty if it is gone
  std::vector<std::string> designs, borrowed;  // as in DesignTies
  std::string named_by;
  std::vector<Tie> ties;
  std::vector<std::string> columns;  // all that it exports
};

struct Designs {
  std::vector<TableDesign> tables;
  bool for_parquet = false;            // whose files have only names, hashes and plain types
  std::vector<TablePattern> reloaded;  // the user has asked for their rows anew, so their hashes may change
  std::function<void(const std::string&)> warn;
  std::vector<LaterNames> later_names;
  bool for_new_database = false;
  std::set<std::pair<std::string, std::string>> tables_elsewhere;  // for such a one: those of the others
};

}  // namespace walsift
