// The databases of a cluster over time: when each was made, renamed and dropped, and where its catalog comes
// from.
#pragma once

#include <deque>
#include <map>
#include <span>
#include <unordered_map>

#include "catalog/cluster/cluster_source.h"
#include "catalog/history/catalog_scan.h"
#include "catalog/history/roll.h"

namespace walsift {

// One database, from CREATE to DROP. A later one may get its name, and even its oid.
struct DatabaseLife {
  enum class Origin : std::uint8_t {
    kUnknown,
    kSource,      // the backup or the server has it
    kFileCopy,    // CREATE DATABASE copied the template's files, and the WAL names the template
    kLoggedCopy,  // it wrote the template's pages to the WAL, and that names no template
  };

  BackupDatabase row;
  Origin origin = Origin::kUnknown;
  // In UTF-8, by the commit that gave each; the first has LSN 0. It is empty if only the oid is known.
  std::map<Lsn, std::string> names;
  std::string name_in_source;  // empty if the source lacks the database
  Lsn copy_start, created;     // 0 unless it is a copy
  Lsn dropped = kMaxLsn;
  const DatabaseLife* copied_from = nullptr;
  Lsn template_changed;  // the template's last catalog change before the copy

  const std::string& name_at(Lsn lsn) const { return std::prev(names.upper_bound(lsn))->second; }
  // The name, or else the oid.
  std::string label_at(Lsn lsn) const;
  // For one that has got no catalog.
  Doubt why_unknown(Lsn lsn) const;
};

class ClusterHistory {
 public:
  // Something has happened to a database, or the WAL shows it for the first time.
  struct Event {
    Lsn lsn;
    const DatabaseLife* database;
  };
  using ChunkVisitor = std::function<void(const std::shared_ptr<const RecordChunk>&)>;

  // Reads the WAL between the source and `start`.
  ClusterHistory(ClusterSource& source, const WalSource& wal, WalIndex& wal_index, Lsn start);

  // Asks `is_enough` between chunks.
  void read_on(Lsn end, const std::function<bool()>& is_enough);
  // For going on in another's pass: the files whose records it needs, and every record of that pass.
  bool follows(const RelFile& file) const;
  void take(const Record& record);
  // The WAL from `fork` on was of a branch that is left.
  void go_back_to(Lsn fork) { position_ = std::min(position_, fork); }

  const std::deque<DatabaseLife>& databases() const { return lives_; }
  const std::vector<Event>& events() const { return events_; }  // in their order

  // Each one's catalog before the commits at `lsn`, or as it was created if that is later; nothing if it
  // cannot be known. They share one pass over the WAL.
  std::vector<std::optional<RolledCatalog>> catalogs_at(std::span<const DatabaseLife* const> databases,
                                                        Lsn lsn);
  // Gives the records with which CREATE DATABASE has filled a kLoggedCopy.
  void for_each_copied_chunk(const DatabaseLife& database, const ChunkVisitor& visit) const;

 private:
  struct KeptRecords;
  // A CREATE DATABASE that has yet to commit.
  struct Copy {
    Oid database{};
    Lsn start;
    std::optional<Oid> source;          // of a file copy
    std::shared_ptr<KeptRecords> kept;  // null if they are too many
  };

  void take_page_change(const Record& record);
  void take_database(const Record& record);
  void take_end(const Record& record);
  void take_row(const DatabaseRowChange& change, const Copy* copy, Lsn commit);
  void take_creation(const BackupDatabase& row, const Copy* copy, Lsn commit);
  void keep(const Record& record, Copy& copy) const;
  DatabaseLife& add(const BackupDatabase& row, const std::string& name);

  std::optional<Snapshot> first_version(const DatabaseLife& database);
  std::optional<Catalog> template_catalog(const DatabaseLife& copy);

  ClusterSource& source_;
  const WalSource& wal_;
  Lsn first_, position_;  // it has seen the WAL between these
  DatabaseRowWatch rows_;
  std::deque<DatabaseLife> lives_;
  std::unordered_map<Oid, DatabaseLife*> alive_;
  std::vector<Event> events_;
  std::unordered_map<Oid, Lsn> last_catalog_change_;
  std::map<Xid, Copy> copies_;
  Copy last_copy_;
  std::map<const DatabaseLife*, Snapshot> templates_;  // each as of its latest copy
};

}  // namespace walsift
