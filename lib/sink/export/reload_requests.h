// How anybody asks an export to load a table again, at its position, from backup and WAL.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sink/export/folder.h"

namespace walsift {

// A file in `.walsift/requests`, named OID-RANDOM, that holds the cause; see docs/formats.md.
struct ReloadRequest {
  Oid table{};        // of its root, as in the manifest's `tables`
  std::string cause;  // a clause for the log, such as "its table is gone from ClickHouse"
  std::string path;
  std::vector<std::int16_t> expiring;  // these two are of the requests that a TTL gives rise to
  std::uint32_t held_by = 0;

  bool is_plain() const { return expiring.empty() && held_by == 0; }
};

// Durable on return. Any thread or process may call it, with no lock. A run that is writing to the folder
// takes it up within a second, and otherwise the next one does, before it exports anything else.
//
// The answer is one checkpoint: a `create` that replaces the table, and its rows. If no backup can supply
// them, the table is set aside until one can. The request is removed after that checkpoint.
void request_reload(const Folder& folder, Oid table, std::string_view cause);
// For a TTL that deletes by these attnums. They become part of a row's identity, and the table is rebuilt. If
// the TTL may have brought an older version back already, it is loaded again.
void request_expiry(const Folder& folder, Oid table, std::span<const std::int16_t> columns);
// Has the table set aside until somebody asks for a reload. `loader` is not 0.
void request_hold(const Folder& folder, Oid table, std::uint32_t loader, std::string_view cause);

// Those that are not answered yet.
std::vector<ReloadRequest> reload_requests(const Folder& folder);

}  // namespace walsift
