// The exported layout of each source table.
#pragma once

#include "rows/filter/table_filter.h"
#include "sink/columnar/mapping.h"
#include "sink/export/alteration.h"

namespace walsift {

// What the user's options make of a source table.
class TableChoice {
 public:
  TableChoice(TableFilter filter, MappingOptions mapping);

  using ColumnNames = std::vector<Binding::ColumnName>;

  // The columns that the --as-string options stand for. Those in `held` stay, whatever they are called now.
  ColumnNames as_string(const Table& root, const ColumnNames& held) const;
  Layout layout(const Table& root) const { return layout(root, as_string(root, {})); }
  Layout layout(const Table& root, const ColumnNames& as_string) const;
  // False if only some of its partitions were asked for.
  bool covers(const Table& root) const { return filter_.entries().empty() || root.is_bound(); }
  // Whether the same rows of both get through the row filters.
  bool same_rows(const Table& a, const Table& b) const;
  bool same_columns(const Table& a, const Table& b) const;
  // A column of the row filter that has other values after some DDL than before it.
  std::optional<std::string> rebound_column(const AlteredRelation& relation) const;

  // Throws a UsageError for options that do not suit the tables.
  void check(const DecodeStart& start, bool is_new_export) const;
  void check_partition(const Table& table) const;
  // The --as-string options that no layout so far was subject to.
  const std::vector<std::string>& unused_as_string() const { return unused_as_string_; }

 private:
  TableFilter filter_;
  MappingOptions mapping_;
  mutable std::vector<std::string> unused_as_string_;
};

}  // namespace walsift
