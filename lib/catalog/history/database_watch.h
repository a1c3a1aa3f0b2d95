// Follows pg_database, which all databases share: only it shows one being made, renamed or dropped.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "catalog/catalog.h"
#include "pg/record/xact.h"
#include "redo/pages/heap_replay.h"

namespace walsift {

// A change to a row of pg_database that makes, renames or drops its database.
struct DatabaseRowChange {
  Lsn lsn;
  Oid database{};
  bool inserts = false;
  std::string from, to;  // the names as they are stored; empty if there is no such row, or it is unknown
  std::string tuple;     // the new row, or else the old one
};

class DatabaseRowWatch {
 public:
  DatabaseRowWatch();

  // Takes the records that change pages of the shared catalogs.
  void observe_shared(const Record& record);
  // What the transaction has committed, in its order.
  std::vector<DatabaseRowChange> ended(const XactEnd& end, bool committed);

 private:
  PageStore pages_;
  HeapReplay replay_{pages_};
  std::multimap<Xid, DatabaseRowChange> open_;
};

// Sees one database be dropped or renamed, and another one take its name or give it up.
class DatabaseWatch {
 public:
  struct Event {
    enum class Kind : std::uint8_t { kRenamed, kNamesake, kReplaced, kDropped };

    Kind kind{};
    Lsn lsn;
    std::string text;

    // What ends a run: nothing more comes of the database that the user means.
    bool is_final() const { return kind == Kind::kReplaced || kind == Kind::kDropped; }
    Error error() const;
  };

  // `name` is the one that the user knows it by, in UTF-8; empty for the catalog's.
  DatabaseWatch(const Catalog& catalog, const std::string& name);

  // Each takes what the ScanHandler method of its name is given.
  void observe_shared(const Record& record) { rows_.observe_shared(record); }
  std::optional<Event> observe(const Record& record) const;
  std::vector<Event> ended(const XactEnd& end, Lsn lsn, bool committed);

 private:
  std::string shown(const std::string& name) const;

  Oid database_;
  int encoding_;
  std::string name_;
  DatabaseRowWatch rows_;
};

}  // namespace walsift
