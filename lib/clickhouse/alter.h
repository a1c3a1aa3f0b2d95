#pragma once

#include <span>

#include "clickhouse/target.h"

namespace walsift {

// Alters the table in place where ClickHouse can and a repeat is harmless. Otherwise the current rows are
// copied to a new table, which then takes the old one's place in one move.
std::vector<Statement> alter_statements(const Target& target, const Manifest& manifest, const Entry& entry,
                                        const AlterStep& step);

std::string column_names(std::span<const Field> fields);

}  // namespace walsift
