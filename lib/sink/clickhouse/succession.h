// What a new export does with the tables of the one whose place it takes.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "sink/clickhouse/client.h"
#include "sink/clickhouse/ledger.h"
#include "sink/clickhouse/target.h"

// An initial load replaces the rows of each table that has one of its names. The earlier export may have
// other tables: the source has renamed or dropped them since, or they are not selected now.
namespace walsift {

// A table that walsift has made, by its note.
struct OwnedTable {
  std::string name;  // as an entry would have it
  Oid oid{};
  std::string source;  // as `source_words` gives it
  std::string holder;  // the export that feeds it; empty for the first release's
  bool may_have_hashes = false;

  bool is_aside() const;    // a draft or a spare
  bool is_retired() const;  // it is only kept
};

// In the target's database, and in those to which the design sends tables of the manifest.
std::vector<OwnedTable> list_owned_tables(Client& client, const Target& target, const Manifest& manifest);
std::vector<OwnedTable> list_owned_tables(Client& client, const Target& target,
                                          std::set<std::string_view> other_databases);
// Of the names that lead to the table, the one that the list has.
std::string shortest_name(const Target& target, const std::string& name);

struct Succession {
  std::vector<Entry> steps;  // renames and drops, with the number 0, to be applied before the first entry
  std::vector<std::string> warnings;
};

// It follows from what ClickHouse holds, so after a crash it is planned anew.
Succession plan_succession(const std::vector<OwnedTable>& tables, const std::vector<LoadedExport>& exports,
                           const Target& target, const Manifest& manifest);

}  // namespace walsift
