#pragma once

#include "batch/mapping.h"
#include "export/alteration.h"
#include "filter/table_entry.h"
#include "filter/table_filter.h"

namespace walsift {

// What the user's options make of a source table.
class TableChoice {
 public:
  TableChoice(TableFilter filter, MappingOptions mapping);

  Layout layout(const Table& root) const;
  // False if only some of its partitions were asked for.
  bool covers(const Table& root) const;
  // Whether the same rows of both get through the row filters.
  bool same_rows(const Table& a, const Table& b) const;
  // A column of the row filter whose name means other values after some DDL than before it.
  std::optional<std::string> rebound_column(const AlteredRelation& relation) const;

  // Throws a UsageError for options that do not suit the tables.
  void check(const DecodeStart& start, bool is_new_export) const;
  // The --as-string options that no layout so far was subject to.
  const std::vector<std::string>& unused_as_string() const { return unused_as_string_; }

 private:
  std::vector<bool> covering_entries(const Table& table) const;

  TableFilter filter_;
  MappingOptions mapping_;
  mutable std::vector<std::string> unused_as_string_;
  std::vector<TablePattern> patterns_;
};

}  // namespace walsift
