// Finds out what kind of ClickHouse a URL leads to.
#pragma once

#include "sink/clickhouse/client.h"
#include "sink/clickhouse/target.h"

namespace walsift {

// Asks for the server's version, the database's engine and the cluster's shape, and fits `target` and all
// clients of that server to them. Throws if a copy could not be kept right there. It changes nothing in
// ClickHouse. Call it once, before any other request.
void fit_to_server(Client& client, Target& target);

// If the server's default path in Keeper has the table's name, a table that was renamed would share its rows
// with the next one of that name. `sample` is a table that was made with that default.
void choose_replica_path(Client& client, Target& target, std::string_view sample);

}  // namespace walsift
