#pragma once

#include <string>
#include <vector>

#include "export/manifest.h"

namespace walsift {

// Running a statement twice in a row does the same as running it once.
struct Statement {
  std::string sql;
  std::string unless;     // a query that gives 1 if `sql` has run and must not run again
  bool is_guard = false;  // it changes nothing, and fails if a table is someone else's
};

// Where in ClickHouse an export's tables go.
struct Target {
  std::string database = "default";
  std::string cluster;  // empty for one server

  std::string table(std::string_view name) const;  // quoted and qualified
  std::string on_cluster() const;                  // the clause with a space before it, or nothing
  std::string engine(std::string_view arguments) const;

  // What follows CREATE TABLE. `comment` says whose table it is.
  std::string definition(std::string_view name, const Layout& layout, std::string_view comment) const;
};

// The start of the comment of every version of a source table.
std::string owner_comment(const SourceIdentity& source, Oid table);

// The statements of an entry that is no batch.
std::vector<Statement> step_statements(const Target& target, const Manifest& manifest, const Entry& step);

}  // namespace walsift
