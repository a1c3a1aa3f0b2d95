// What a loader does about the TTLs that the user has added. It learns of one only after ClickHouse has
// applied it to the rows that were there.

#include <fmt/core.h>

#include <algorithm>

#include "base/crc32c.h"
#include "sink/clickhouse/loader.h"
#include "sink/clickhouse/markers.h"
#include "sink/export/reload_requests.h"

namespace walsift {
namespace {

// Other shards and databases may be loaded from the same folder, and have other TTLs.
std::uint32_t loader_number(const Target& target) {
  return crc32c(to_bytes(fmt::format("{} {}", target.shard.index, target.database))) | 1;
}

}  // namespace

// The others are checked before their next entry, under the name that they have then.
void Loader::check_idle_tables_if_due() {
  if (Clock::now() < next_idle_check_) return;
  next_idle_check_ = Clock::now() + std::chrono::seconds(30);
  std::set<Oid> busy;
  for (const Entry& entry : manifest().after(done_.entry)) busy.insert(entry.oid);
  std::vector<std::string> names;
  std::vector<Oid> oids;
  for (const auto& [oid, table] : manifest().tables) {
    if (table.name.empty() || busy.contains(oid)) continue;
    names.push_back(table.name);
    oids.push_back(oid);
    if (!table.set_aside || table.set_aside->held_by != loader_number(options_.target)) continue;
    if (remaining_ttl_hazard(tables_.find(table.name).value_or(TableDefinition())).inherent.empty() &&
        std::ranges::count(reload_requests(folder_), oid, &ReloadRequest::table) == 0)
      request_reload(folder_, oid, "its TTL has been put right");
  }
  tables_.check_own(names, manifest().id, [&](std::size_t index, const TableDefinition& table) {
    check_ttl(oids[index], names[index], table);
  });
  prune();  // its mark tells the merger that a loader with nothing to do is not away
}

void Loader::check_ttl(Oid oid, const std::string& name, const TableDefinition& table) {
  const auto known = manifest().tables.find(oid);
  if (known == manifest().tables.end() || known->second.name.empty() ||
      table.owner != owner_comment(manifest().source, oid))
    return;
  const ExportedTable& record = known->second;
  TtlHazard hazard = remaining_ttl_hazard(table);
  if (!hazard.inherent.empty()) {
    const auto holds_it = [&](const ReloadRequest& each) { return each.table == oid && each.held_by != 0; };
    if (record.set_aside || std::ranges::any_of(reload_requests(folder_), holds_it)) return;
    return request_hold(folder_, oid, loader_number(options_.target),
                        fmt::format("its TTL in ClickHouse {}, so it could delete a row's latest version "
                                    "and bring an older one back",
                                    hazard.inherent));
  }
  ask_for_identity(record, name, std::move(hazard.columns));
  if (manifest().has_undated_rows(record) && expires_by_commit_time(table))
    return ask_for_reload(oid, name, "its TTL reads _commit_ts, which is 1970 in the rows of its first load");
  check_markers(record, name, table);
}

void Loader::ask_for_identity(const ExportedTable& record, const std::string& name,
                              std::vector<std::int16_t> columns) {
  std::erase_if(columns, [&](std::int16_t each) { return std::ranges::count(record.expiring, each) > 0; });
  if (columns.empty()) return;
  // The first release did not note the columns' numbers. The table that takes this one's place has them.
  if (std::ranges::count(columns, 0) > 0) {
    if (!awaits_create(record.oid))
      ask_for_reload(record.oid, name, "its TTL may have brought older versions back");
    return;
  }
  const auto asks_it = [&](const ReloadRequest& each) {
    return each.table == record.oid && each.expiring == columns;
  };
  if (std::ranges::any_of(reload_requests(folder_), asks_it)) return;
  request_expiry(folder_, record.oid, columns);
  if (!options_.on_warning) return;
  options_.on_warning(
      fmt::format("{}: its TTL deletes by what an update may change, so the export is asked to add that to "
                  "its sorting key",
                  options_.target.table(name)));
}

void Loader::check_markers(const ExportedTable& record, const std::string& name,
                           const TableDefinition& table) {
  if (ttl_picks_markers(table)) {
    return ask_for_reload(record.oid, name,
                          "its TTL chooses deleted rows, which brings their older versions back; it now "
                          "passes over them");
  }
  const std::optional<FirstMarker>& first = record.first_marker;
  if (!first || first->entry > done_.entry) return;
  const auto query = query_for_exposed_rows(table, options_.target.table(name), first->time);
  if (!query || client_.run(*query).empty()) return;
  ask_for_reload(
      record.oid, name,
      "its TTL has deleted deletion markers before the rows that they hide, which may have come back");
}

}  // namespace walsift
