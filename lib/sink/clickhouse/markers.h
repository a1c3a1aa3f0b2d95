// Keeps the user's TTLs and constraints from deleting or refusing deletion markers, whose values are blank.
// Were a marker to go before the row that it hides, that row would come back.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pg/ids.h"
#include "sink/clickhouse/definition.h"

namespace walsift {

// The table's TTL, such that it deletes no marker by a value that markers lack.
std::string ttl_sparing_markers(const TableDefinition& table);

// Whether its TTL deletes markers as such, as with WHERE _is_deleted. Nothing shows what that has brought
// back.
bool ttl_picks_markers(const TableDefinition& table);

// What in a TTL could bring an older version of a row back even once it spares markers.
struct TtlHazard {
  std::vector<std::int16_t> columns;  // it is safe once these are part of a row's identity; 0 if not known
  std::string inherent;               // what no identity makes safe; or empty
};
TtlHazard remaining_ttl_hazard(const TableDefinition& table);
// Whether `_commit_ts` decides when a row or a value goes.
bool expires_by_commit_time(const TableDefinition& table);

// A constraint's body, such that it lets markers in. Any other element's is as it was.
std::string check_sparing_markers(const TableDefinition::Element& element, const TableDefinition& table);

// A query that gives a row if the TTL, as it is, keeps a row of the table and would have deleted its marker.
// No marker is older than `first_marker`. Nothing if the TTL spares markers.
std::optional<std::string> query_for_exposed_rows(const TableDefinition& table,
                                                  const std::string& quoted_name, Timestamp first_marker);

}  // namespace walsift
