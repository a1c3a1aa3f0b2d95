// The tables and columns that are missing from the WAL.
#pragma once

#include "rows/tables/schema.h"

namespace walsift {

// For a table whose rows are elsewhere: its name, and the cause.
std::string where_rows_are(const Table& table);

// Declares what the WAL cannot show of the selected tables.
class Shortfalls {
 public:
  Shortfalls(const Selection& selection, DecodeSummary& summary) : selection_(selection), summary_(summary) {}

  // For each table at the start, and whenever it changes.
  void check(const TableTransition& transition);
  // For the views and foreign tables, between transactions.
  void check_others(const Schema& schema);

 private:
  void check_citus(const Catalog& catalog);
  void check_columns(const Table& table);
  bool is_asked_for(const Schema& schema, const ClassRow& relation, std::string_view schema_name,
                    std::string_view name) const;

  const Selection& selection_;
  DecodeSummary& summary_;
  std::vector<Oid> others_;  // that were declared
};

}  // namespace walsift
