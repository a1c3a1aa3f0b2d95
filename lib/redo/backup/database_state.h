#pragma once

#include <functional>
#include <map>
#include <set>

#include "redo/backup/visibility.h"
#include "redo/pages/heap_replay.h"

namespace walsift {

// One database's heap files at one LSN: a backup's pages, with the WAL since its start laid over them.
class DatabaseState {
 public:
  using TupleVisitor = std::function<void(Tid, DiskTuple)>;

  // At the backup's end. Database 0 stands for the shared catalogs.
  DatabaseState(const BaseBackup& backup, Oid database, Oid tablespace);
  // Moves on to `lsn`, which lies on the backup's lineage.
  void advance(const WalSource& wal, Lsn lsn);

  Lsn position() const { return position_; }
  DatabaseLocation placement() const { return {database_, tablespace_}; }
  // The content of pg_filenode.map.
  const std::string& relation_map() const { return relation_map_; }

  // Where the file was made if that was at wal_level=minimal, which leaves its rows out of the WAL; else 0.
  Lsn made_unlogged(LocalFile file) { return files_[file].made_unlogged; }
  // The rows that are visible, in the order of their addresses.
  void for_each_row(LocalFile file, const TupleVisitor& visit);
  // Every tuple of a TOAST table that was not yet dead at the backup's start; none if the file is newer than
  // that.
  void for_each_chunk_at_start(LocalFile file, const TupleVisitor& visit);
  bool is_deleted(DiskTuple tuple) { return visibility_.is_deleted(tuple); }

 private:
  struct FileHistory {
    bool is_new = false;  // so all of its content is in the WAL
    Lsn made_unlogged;    // unless it was made here, at wal_level=minimal
    std::uint32_t block_count = 0;
    // The blocks that changed while the backup ran. Those of TOAST tables have their first image.
    std::unordered_map<std::uint32_t, SpillFile::Extent> first_images;
  };

  void take(const Record& record);
  void take_blocks(const Record& record);
  void take_storage(const Record& record);
  void take_database(const Record& record) const;
  void start_page(const BlockRef& block, LocalFile file, Lsn lsn);
  void keep_first_image(const BlockRef& block, FileHistory& history);
  void renew(const RelFile& file, Lsn lsn);
  RelFile locate(LocalFile file) const;

  const BaseBackup& backup_;
  Oid database_, tablespace_;
  Lsn position_;
  WalLevel wal_level_;
  Visibility visibility_;
  PageStore pages_;
  HeapReplay replay_{pages_};
  std::unordered_map<LocalFile, FileHistory> files_;
  SpillFile images_;
  std::string relation_map_;
};

}  // namespace walsift
