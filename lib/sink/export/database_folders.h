// The folder of an export of several databases. Each has an ordinary export in a folder of its name.
//   databases.json        the databases, their folders, and how far the WAL was searched for more
//   NAME/                 an export
//   NAME__dropped_LSN/    that of a database which is gone
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "rows/cluster/database_scout.h"

namespace walsift {

struct DatabaseExport {
  std::string name;  // of its folder, and of its database in ClickHouse
  std::string path;
  std::vector<std::string> former_names;  // under which ClickHouse may still have it
  ScoutedDatabase database;
  std::uint64_t system_id = 0;
  std::string trouble;      // the error that ended its last attempt
  std::string finished_by;  // the command that has taken it up to its drop
};

// For a folder that is to get an export: folders could pass for tables, and an archive is only ever read.
void require_no_foreign_content(const std::string& folder);

std::string database_list_path(const std::string& folder);
bool has_database_folders(const std::string& folder);
// Empty for any other folder. One that has had no checkpoint yet lacks its manifest, or even its folder.
std::vector<DatabaseExport> list_database_folders(const std::string& folder);

std::optional<ScoutedCluster> scouted_cluster_of(const std::string& folder);

// What databases.json holds.
struct DatabaseList {
  struct Place {
    std::vector<std::string> names;  // the present one last
    std::string named_for;           // the name that was wanted then
    bool is_moving = false;          // the folder may still have the name before
    std::string trouble, finished_by;
  };

  ScoutedCluster cluster;
  std::map<std::size_t, Place> places;  // by the database's place in the cluster's list
};

// The one writer of such a folder. Every change is durable when its call returns.
class DatabaseListWriter {
 public:
  // Makes the folder if need be, and finishes a move that a crash has interrupted.
  explicit DatabaseListWriter(std::string folder);

  const ScoutedCluster& cluster() const { return list_.cluster; }
  DatabaseExport at(std::size_t index) const;

  // Those whose folders `update` would name or rename. Nothing may be using them then.
  std::vector<std::size_t> misnamed(const ScoutedCluster& cluster) const;
  // Gives each chosen database the folder of its name.
  void update(ScoutedCluster cluster);
  void set_outcome(std::size_t index, std::string trouble, std::string finished_by);

 private:
  std::optional<std::size_t> holder_of(const std::string& name) const;
  void move(std::size_t index, const std::string& wanted, bool is_final);
  void finish_move(DatabaseList::Place& place);
  void save();

  std::string folder_;
  std::optional<File> lock_;
  DatabaseList list_;
};

}  // namespace walsift
