// The user's design within the definition of a table.
#pragma once

#include "sink/clickhouse/definition.h"

// `TableDefinition::designed` lists which parts of a table come from its design, so that those follow the
// design, while all that was added in ClickHouse stays. Columns go by number:
//   MODE history, KEY 1, CODEC 3, TYPE 4, NARROW 4, HASH 5 1a2b3c4d, PARTITION BY, TTL, SETTING
//   index_granularity, EXPIRING 6
namespace walsift {

// Gives a plain definition the design of its layout.
void apply_design(const Layout& layout, TableDefinition& table);
TableDefinition without_design(TableDefinition table);
// Gives `to` the designed parts of `from`, whose source columns it has.
void copy_design(const TableDefinition& from, TableDefinition& to);

// With nothing left that ClickHouse could refuse. It takes the same batches.
Layout barest_design(Layout layout);

Mode mode_of(const TableDefinition& table);
inline bool keeps_past(const TableDefinition& table) { return mode_of(table) != Mode::kCurrent; }
// Of a designed table: the columns of the source's key, or `_tid`.
std::vector<const TableDefinition::Column*> source_key(const TableDefinition& table);
// Which key hashed the column; empty if none did.
std::string hash_of(const TableDefinition& table, const TableDefinition::Column& column);
// Whether it is in the sorting key only for a TTL that was added in ClickHouse.
bool is_expiring(const TableDefinition& table, const TableDefinition::Column& column);
// Whether batches have wider types than the table.
bool narrows(const TableDefinition& table);

}  // namespace walsift
