// The database that is loaded, and statements on its tables.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sink/clickhouse/definition.h"
#include "sink/export/manifest.h"

namespace walsift {

// Running a statement twice in a row does the same as running it once.
struct Statement {
  std::string sql;
  std::string unless;  // a query that gives 1 if `sql` has run and must not run again
  bool changes_something = true;
  std::string problem,
      remedy;  // what its failure means; after a guard with no remedy, the step is planned anew
};

// Fails with `problem` if `condition` holds. `rest` follows the list of a SELECT.
Statement guard(std::string_view condition, std::string_view rest, std::string problem, std::string remedy);

// One of the servers among which the rows are shared out.
struct Shard {
  std::size_t index = 0, count = 1;

  bool operator==(const Shard&) const = default;
};

// How a database gets to other servers without ON CLUSTER.
enum class Sharing : std::uint8_t { kNone, kReplicatedDatabase, kCloud };

// Where in ClickHouse an export's tables go.
struct Target {
  std::string database = "default";
  std::string cluster;  // for ON CLUSTER; empty for one server
  Shard shard;
  bool takes_over = false;  // an initial load may replace tables that another export feeds

  // `fit_to_server` finds these out.
  Sharing sharing = Sharing::kNone;
  struct {
    std::string cluster;  // of all shards, for Distributed tables; `cluster` is then of this shard's replicas
    bool weighted = false;
  } spread;
  std::string replica_path;  // the engine's first arguments, if the server's default will not do

  bool is_replicated() const { return !cluster.empty() || sharing == Sharing::kReplicatedDatabase; }

  // A table's name is "DATABASE/NAME" if its design puts it elsewhere.
  struct Location {
    std::string_view database, name;

    bool operator==(const Location&) const = default;
  };
  Location locate(std::string_view name) const;
  // What must run before a table is made under this name.
  std::vector<Statement> make_room(std::string_view name) const;

  std::string table(std::string_view name) const;  // quoted and qualified
  std::string on_cluster() const;                  // the clause with a space before it, or nothing
  std::string engine(std::string_view arguments) const;
  std::string create_database() const;
  Statement rename(std::string_view from, std::string_view to) const;
  // What must run before a table is read, since this replica may be behind.
  std::vector<Statement> catch_up(std::string_view name) const;
  std::string query_id(std::string_view export_id, std::size_t connection) const;

  std::string fit_settings(std::string clauses) const;
  // What follows CREATE TABLE.
  std::string definition(std::string_view name, const TableDefinition& defined) const;
  // " FROM ... WHERE ...": the table's row of system.tables, or its rows of system.columns.
  std::string from_tables(std::string_view name) const;
  std::string from_columns(std::string_view name) const;
};

// A table is filled again in a draft, and rebuilt within one step in a spare.
inline constexpr std::string_view kDraftPrefix = "_walsift_refill_", kSparePrefix = "_walsift_rebuild_";
// Rows that move between shards pass through a third.
inline constexpr std::string_view kMovePrefix = "_walsift_move_";
// It has a checksum of the entry's table name, as several sources may feed one database with the same oids.
std::string aside_name(std::string_view prefix, const Entry& entry);

// Says which source table a table is made from.
std::string owner_comment(const SourceIdentity& source, Oid table);
std::string source_words(const SourceIdentity& source);  // the part of it that names the source

// Throws unless ClickHouse can be given this export.
void check_loadable(const Manifest& manifest);

}  // namespace walsift
