// Files that hold only the pages which changed since the backup before, and how they are laid over its file.
#pragma once

#include "storage/backup/backup.h"

namespace walsift {

// Its pages follow its header, in the order of `blocks`.
struct Increment {
  std::uint64_t size = 0;  // of the restored file
  std::uint64_t kept = 0;  // the earlier file counts up to here, and what neither has is zeros
  std::uint64_t header_size = 0;
  std::vector<std::uint32_t> blocks;
};

// Each reads the header from the front of `stored`.
using IncrementReader = Increment (*)(ByteStream& stored);
// pg_basebackup:  | magic | count | truncation length | count block numbers | zeros up to a page, if any
// follow |
Increment read_postgres_increment(ByteStream& stored);
// WAL-G:  | "wi1U" | 8 bytes of size | count | count block numbers |
Increment read_walg_increment(ByteStream& stored);

// The restored file.
BackupFile lay_over(const BackupFile& stored, IncrementReader read_header, const BackupFile& earlier);
// The pages of `stored`, with their numbers.
StoredContent pages_of(StoredContent stored, IncrementReader read_header);

// The pieces of `parent`, and one that checks that it has the files which `child` says it has.
std::vector<BackupPiece> inherited_pieces(const Backup& child, const Backup& parent,
                                          std::function<std::vector<std::string>()> needed);

// One of pg_basebackup's incremental backups together with those before it. Throws unless it was taken on top
// of `parent`.
std::shared_ptr<const Backup> combine_backups(std::shared_ptr<const Backup> incremental,
                                              std::shared_ptr<const Backup> parent);

}  // namespace walsift
