// What the WAL since a backup's start has done to the folders of databases. CREATE DATABASE and SET
// TABLESPACE may copy a folder and log no page of it. A file in the copy is then the file of that number in
// the source, up to that record.
#pragma once

#include <map>
#include <vector>

#include "base/error.h"
#include "pg/ids.h"

namespace walsift {

// The files of one database in one tablespace.
struct DatabaseFolder {
  Oid tablespace{}, database{};

  static DatabaseFolder of(const RelFile& file) { return {file.tablespace, file.database}; }
  RelFile file(Oid number) const { return {tablespace, database, number}; }
  auto operator<=>(const DatabaseFolder&) const = default;
};

class DatabaseFolders {
 public:
  // The WAL in this range calls the files by that folder.
  struct Stay {
    DatabaseFolder folder;
    Lsn from, until = kMaxLsn;
  };

  // Oldest first. The backup has the files in the first, and the last is `folder`.
  std::vector<Stay> stays(DatabaseFolder folder) const;
  bool is_copy(DatabaseFolder folder) const { return copies_.contains(folder); }
  // Throws if the folder is gone, or the backup and the WAL do not tell its files.
  void check(DatabaseFolder folder) const;
  // Throws if the database is gone.
  void check(Oid database) const;

  void make(DatabaseFolder folder);
  void copy(DatabaseFolder source, DatabaseFolder folder, Lsn lsn, bool during_backup);
  void move_out(DatabaseFolder folder, Lsn lsn);
  void drop(Oid database, Lsn lsn);
  // A change while the backup ran may be in its files, so they are of no use for an earlier copy.
  void note_change_during_backup(DatabaseFolder folder);

 private:
  std::map<DatabaseFolder, std::vector<Stay>> copies_;
  std::multimap<DatabaseFolder, std::pair<DatabaseFolder, Lsn>>
      copied_during_backup_;  // by the stored folder
  std::map<DatabaseFolder, Error> lost_;
  std::map<Oid, Lsn> dropped_;
};

}  // namespace walsift
