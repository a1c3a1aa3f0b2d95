// Reads the renames of all databases of a cluster out of the WAL, also of those that nobody exports, as any
// may serve as a template. It needs no catalog, but only to know the files of four.
#pragma once

#include <mutex>

#include "rows/cluster/database_scout.h"
#include "rows/tables/renames.h"

namespace walsift {

// Threads may share it.
class RenameWatch {
 public:
  // It keeps what it has learnt in the file at `path`.
  RenameWatch(std::string path, DecodeOptions options, ThreadPool& pool);

  // Reads up to the cluster's restart point, so that it needs no older WAL than the scout does. The
  // first call ever must have the scout's first news, and reads the source.
  void keep_up(Archive& archive, const ScoutedCluster& cluster);
  // Those of the commits before `end`. Throws unless the WAL shows them all.
  Renames before(Archive& archive, Lsn end);

 private:
  struct Database {
    Oid tablespace{};
    std::map<LocalFile, Oid> files;  // as Catalog::system_files
  };
  struct State {
    Lsn since;    // the names that count are those from here on
    Lsn restart;  // all is read up to this redo point
    std::map<Oid, Database> databases;
    std::map<Rename, Lsn> renames;  // each with its first commit
  };

  WalSource source_of(Archive& archive) const;
  State begin(const WalSource& wal, const ScoutedCluster& cluster) const;
  static std::set<Oid> find_new_databases(const WalSource& wal, Lsn end, State& state);
  static void read(const WalSource& wal, Lsn end, State& state);
  void load();
  void save() const;

  const std::string path_;
  const DecodeOptions options_;
  ThreadPool& pool_;
  std::mutex mutex_;
  std::optional<State> state_;
  std::optional<State> ahead_;  // read on from there for a new database; its `restart` is how far
};

}  // namespace walsift
