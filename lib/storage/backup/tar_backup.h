// A backup in tar files. The members of a plain one are read where they lie. A compressed or encrypted one is
// streamed, and only the members that are wanted are kept, in a temporary file.
#pragma once

#include "storage/backup/backup.h"
#include "storage/io/object_store.h"

namespace walsift {

struct TarPart {
  std::string key;
  std::string prefix;                // goes before its members' names, as "pg_tblspc/16384/" does
  std::vector<std::string> members;  // if the repository tells; it is then opened only for those
};

struct TarSet {
  std::string path;  // of the backup
  Store store;
  std::vector<TarPart> parts;
  StreamFilter decrypt;
  std::string wal_path;
  bool may_have_top_folder = false;  // in its one part, above the data directory
};

std::shared_ptr<const Backup> open_tar_backup(TarSet set);

// The parts that pg_basebackup and barman-cloud make: MAIN.tar and OID.tar, each with a suffix of compression
// and perhaps continued in NAME_0001.tar and so on. None if there is no MAIN.tar.
std::vector<TarPart> find_tar_parts(const ObjectStore& store, const std::vector<ObjectInfo>& objects,
                                    std::string_view main);

}  // namespace walsift
