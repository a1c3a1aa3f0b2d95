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

// Sees a database be dropped or renamed, and another one take its name. None of that shows in its own
// catalogs, only in pg_database, which all databases share.
class DatabaseWatch {
 public:
  struct Event {
    enum class Kind : std::uint8_t { kRenamed, kReplaced, kDropped };

    Kind kind{};
    Lsn lsn;
    std::string text;

    // What ends a run: nothing more comes of the database that the user means.
    bool is_final() const { return kind != Kind::kRenamed; }
    Error error() const;
  };

  // `name` is the one that the user knows it by, in UTF-8; empty for the catalog's.
  DatabaseWatch(const Catalog& catalog, const std::string& name);

  // Each takes what the ScanHandler method of its name is given.
  void observe_shared(const Record& record);
  std::optional<Event> observe(const Record& record) const;
  std::vector<Event> ended(const XactEnd& end, Lsn lsn, bool committed);

 private:
  struct Naming {
    Lsn lsn;
    Oid database{};
    std::string from, to;  // `from` is empty for a new database
  };

  std::string shown(const std::string& name) const;

  Oid database_;
  int encoding_;
  std::string name_;
  PageStore pages_;
  HeapReplay replay_{pages_};
  std::multimap<Xid, Naming> open_;
};

}  // namespace walsift
