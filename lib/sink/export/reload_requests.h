// How anybody asks an export to load a table again, at its position, from backup and WAL.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sink/export/folder.h"

namespace walsift {

// A file in `.walsift/requests`, named OID-RANDOM, that holds the cause.
struct ReloadRequest {
  Oid table{};        // of its root, as in the manifest's `tables`
  std::string cause;  // a clause for the log, such as "its table is gone from ClickHouse"
  std::string path;
};

// Durable on return. Any thread or process may call it, with no lock. A run that is writing to the folder
// takes it up within a second, and otherwise the next one does, before it exports anything else.
//
// The answer is one checkpoint: a `create` that replaces the table, and its rows. If no backup can supply
// them, the table is set aside until one can. The request is removed after that checkpoint.
void request_reload(const Folder& folder, Oid table, std::string_view cause);

// Those that are not answered yet.
std::vector<ReloadRequest> reload_requests(const Folder& folder);

}  // namespace walsift
