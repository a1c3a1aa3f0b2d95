#pragma once

#include <string>
#include <vector>

#include "export/manifest.h"

namespace walsift {

// Running a statement twice in a row does the same as running it once.
struct Statement {
  std::string sql;
  std::string unless;  // a query that gives 1 if `sql` has run and must not run again
  bool changes_something = true;
  std::string problem, remedy;  // of a guard
};

// Fails with `problem` if `condition` holds. `rest` follows the list of a SELECT.
Statement guard(std::string_view condition, std::string_view rest, std::string problem, std::string remedy);

// Where in ClickHouse an export's tables go.
struct Target {
  // Or a power cut could take rows that the ledger has already counted.
  static constexpr std::string_view kDurable = "fsync_after_insert = 1, fsync_part_directory = 1";

  std::string database = "default";
  std::string cluster;  // empty for one server

  std::string table(std::string_view name) const;  // quoted and qualified
  std::string on_cluster() const;                  // the clause with a space before it, or nothing
  std::string engine(std::string_view arguments) const;
  std::string create_database() const;
  // What must run before a table is read, since this replica may be behind.
  std::vector<Statement> catch_up(std::string_view name) const;
  std::string query_id(std::string_view export_id, std::size_t connection) const;

  // What follows CREATE TABLE. `comment` says whose table it is.
  std::string definition(std::string_view name, const Layout& layout, std::string_view comment) const;
};

inline constexpr std::string_view kOwnerPrefix = "walsift: ";

// The start of the comment of every version of a source table.
std::string owner_comment(const SourceIdentity& source, Oid table);

// Throws unless ClickHouse can be given this export.
void check_loadable(const Manifest& manifest);

// The statements of an entry that is no batch.
std::vector<Statement> step_statements(const Target& target, const Manifest& manifest, const Entry& step);

}  // namespace walsift
