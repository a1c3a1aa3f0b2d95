// Databases and their catalogs, from the pages of a backup. All is as of the PageSource's position, and needs
// no further pass over the WAL unless a catalog was rewritten.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "catalog/source/snapshot.h"
#include "redo/backup/page_source.h"

namespace walsift {

// A row of pg_database.
struct BackupDatabase {
  Oid oid{};
  Oid tablespace{};
  bool takes_connections = false;
  DatabaseInfo info;

  std::string name() const;  // in UTF-8
};

// The arguments are BaseBackup's. The source follows the catalogs of every database.
std::shared_ptr<PageSource> open_backup(std::shared_ptr<const Backup> files, const Archive* archive,
                                        ThreadPool& pool, std::size_t memory, BackupUse use = {});

BackupDatabase decode_database(Bytes tuple, int major);
std::vector<BackupDatabase> read_databases(PageSource& pages);
// The one of that name. If `name` is empty, the one with that oid, or else the only one that has user tables.
BackupDatabase find_database(PageSource& pages, const std::vector<BackupDatabase>& databases,
                             const std::string& name, Oid oid = {});

Snapshot read_catalog(PageSource& pages, const BackupDatabase& database);
// The file of a system catalog, or of its TOAST table. `catalog` is what `read_catalog` gave.
RelFile locate_catalog(const PageSource& pages, const Catalog& catalog, const ClassRow& relation);

using TupleVisitor = std::function<void(DiskTuple)>;
// Fills a catalog's rows and `system_files` from any source of a file's live tuples.
void read_catalog_rows(Catalog& catalog, Bytes relation_map,
                       const std::function<void(LocalFile, const TupleVisitor&)>& for_each_row);

// All in one: the catalog as of the backup's end. `archive` may be null.
Snapshot snapshot_from_backup(std::shared_ptr<const Backup> files, const std::string& database,
                              const Archive* archive, ThreadPool& pool);

}  // namespace walsift
