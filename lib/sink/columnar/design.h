// The design that the user asks for a table, as it was written.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rows/filter/table_entry.h"
#include "sink/columnar/layout.h"

namespace walsift {

// A piece of ClickHouse's SQL.
struct DesignExpression {
  std::string text;
  std::vector<std::string> names;  // of the columns that it reads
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
};

}  // namespace walsift
