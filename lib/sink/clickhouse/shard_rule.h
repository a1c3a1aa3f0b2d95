// Which shard a row belongs to.
#pragma once

#include <string>

#include "sink/clickhouse/target.h"

// A row's shard is xxHash64 of the texts of its identity's columns, joined by tabs, modulo the number of
// shards. Tables that users have filled depend on this, so it must never change. It exists only as SQL: each
// shard is sent every batch, and keeps its own rows.
namespace walsift {

// The hash, over the columns of the source's key, or else over `_tid`. `_rel` is no part of it, so a
// row stays where it is when it changes partitions.
std::string shard_key(const TableDefinition& table);
std::string is_on_shard(const TableDefinition& table, Shard shard);

// What a Native batch of the table is sent with.
std::string insert_statement(const Target& target, const std::string& name, const TableDefinition& table);

// Whether a row may have another shard after the step than before.
bool changes_shards(const AlterStep& step);
// Whether a row of `old` has the same shard once it is cast to the types of `next`.
bool keeps_shards(const TableDefinition& old, const TableDefinition& next);

}  // namespace walsift
