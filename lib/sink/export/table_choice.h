// The exported layout of each source table.
#pragma once

#include <set>
#include "rows/filter/table_filter.h"
#include "sink/columnar/mapping.h"
#include "sink/export/alteration.h"
#include "sink/export/designed_layout.h"

namespace walsift {

struct ExportedTable;

// What the user's options make of a source table.
class TableChoice {
 public:
  TableChoice(TableFilter filter, MappingOptions mapping);

  using ColumnNames = std::vector<Binding::ColumnName>;

  // The columns that the --as-string options stand for. Those in `held` stay, whatever they are called now.
  ColumnNames as_string(const Table& root, const ColumnNames& held) const;
  // The same for the designs.
  DesignTies ties(const Table& root, DesignTies held = {}) const;
  const Designs* designs() const { return mapping_.designs.get(); }

  // Of a table that the export does not know yet.
  Layout layout(const Table& root) const { return layout(root, as_string(root, {})); }
  Layout layout(const Table& root, const ColumnNames& as_string) const {
    return layout(root, as_string, ties(root));
  }
  // Warns, once, of each part of a design that it leaves out.
  Layout layout(const Table& root, const ColumnNames& as_string, const DesignTies& ties) const;
  Layout undesigned_layout(const Table& root, const ColumnNames& as_string) const;
  // False if only some of its partitions were asked for.
  bool covers(const Table& root) const { return filter_.entries().empty() || root.is_bound(); }
  // Whether the same rows of both get through the row filters.
  bool same_rows(const Table& a, const Table& b) const;
  bool same_columns(const Table& a, const Table& b) const;
  // A column of the row filter that has other values after some DDL than before it.
  std::optional<std::string> rebound_column(const AlteredRelation& relation) const;

  // Throws a UsageError for options that do not suit the tables.
  void check(const DecodeStart& start, bool is_new_export) const;
  // The same for designs that are new to their tables. `known` has the tables of the export.
  void check_designs(const DecodeStart& start, const std::map<Oid, ExportedTable>& known) const;
  void check_partition(const Table& table) const;
  // The --as-string options that no layout so far was subject to.
  const std::vector<std::string>& unused_as_string() const { return unused_as_string_; }

 private:
  void warn(const Misfit& misfit) const;
  void warn_of_borrowed_hashes(const Table& root, const DesignTies& ties, const Layout& layout) const;
  void check_design(const Table& root, const ExportedTable& record, std::vector<Misfit>& misfits) const;

  TableFilter filter_;
  MappingOptions mapping_;
  mutable std::vector<std::string> unused_as_string_;
  mutable std::set<std::string> warned_;
};

}  // namespace walsift
