// How TimescaleDB's tables show in PostgreSQL's own catalogs.
//
// A hypertable is a table with no rows, and its chunks inherit from it. Compressing a chunk moves its rows,
// a thousand to a batch, into a further table that has the same columns and some of its own.
#pragma once

#include "catalog/catalog.h"
#include "catalog/table.h"

namespace walsift {

bool has_timescale(const Catalog& catalog);
bool is_chunk(const Catalog& catalog, const ClassRow& relation);
bool has_columns_of_batches(const Table& table);

// A chunk is a partition of its hypertable, though that is not a partitioned table.
inline bool is_chunk(const Table& table) { return table.parent && table.parent->kind == 'r'; }

// Whether a table of batches may be this chunk's. A recent release names it after the chunk. For an older one
// only TimescaleDB's own catalog tells, so it may be that of any chunk with its columns.
bool may_hold_batches_of(const Table& batches, const Table& chunk);
bool is_named_after(const Table& batches, const Table& chunk);

}  // namespace walsift
