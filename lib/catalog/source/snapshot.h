// The catalog of a live server at one moment, and its file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "catalog/source/publication.h"

namespace walsift {

// txid_current_snapshot(): it sees every xid below `xmax` that is not `running`.
struct XidSnapshot {
  FullXid xmin{}, xmax{};
  std::vector<FullXid> running;
};

// Which commits a catalog reflects. An LSN alone cannot say so for a live primary, where a commit can be in
// the WAL and still invisible; and a standby goes on replaying while it is asked.
struct CatalogMoment {
  Timeline timeline = 0;
  Lsn earliest, latest;  // it was read somewhere between these
  std::optional<XidSnapshot> xids;
  std::optional<Timestamp> time;     // of a primary: every commit before this lies before `latest`
  std::optional<Xid> database_xmin;  // of its row in a server's pg_database

  static CatalogMoment at(Timeline timeline, Lsn lsn) { return {timeline, lsn, lsn, std::nullopt}; }
  // Whether it shows the effects of a commit; nothing if it may or may not.
  std::optional<bool> reflects(FullXid xid, Lsn commit) const;
};

struct Snapshot {
  Catalog catalog;
  CatalogMoment moment;
  std::vector<Publication> publications;
};

// The snapshot file; docs/formats.md describes it. `origin` names the text in errors.
std::string snapshot_to_json(const Catalog& catalog, const CatalogMoment& moment,
                             const std::vector<Publication>& publications = {});
Snapshot snapshot_from_json(std::string_view text, const std::string& origin);
Snapshot read_snapshot(const std::string& path);

// Needs no privilege beyond logging in. A `database` takes the place of the DSN's.
Snapshot query_snapshot(const std::string& dsn, const std::string& database = {});

}  // namespace walsift
