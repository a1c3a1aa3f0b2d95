// Keeps what the user has added to a table through its schema changes.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "sink/clickhouse/definition.h"

// What the user has added to a table in ClickHouse: columns, codecs, TTLs, indexes, projections, settings and
// all else that a plain definition lacks.
namespace walsift {

// Of an ALIAS that keeps a column's old name; see former_names.h.
inline constexpr std::string_view kFormerNameComment = "'walsift: a former name, which a view reads'";

using Warn = std::function<void(const std::string&)>;

// The source's columns and the key of `wanted`, with the additions of `live`, which follow renamed columns.
// An index, a projection or a constraint goes with a column that it reads, as in PostgreSQL, and `warn` says
// so. Throws if anything else would be lost.
TableDefinition with_additions(const TableDefinition& wanted, const TableDefinition& live, const Warn& warn);

bool has_additions(const TableDefinition& table);
// Whether an index, a TTL, another column or the like reads one of these.
bool additions_read(const TableDefinition& table, const std::set<std::string>& columns);
// Whether it has more than a name and a plain type.
bool has_additions(const TableDefinition::Column& column);

// Whether the two would make the same table, but for their stamps.
bool is_same_table(TableDefinition a, TableDefinition b);

// The user's columns whose values a copy of the table must take along, as they cannot be computed again.
std::vector<std::string> stored_additions(const TableDefinition& table);

}  // namespace walsift
