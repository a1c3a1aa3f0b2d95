#pragma once

#include <memory>
#include <string>
#include <vector>

#include "storage/archive/file_names.h"
#include "storage/archive/restore_command.h"
#include "storage/io/input.h"

namespace walsift {

// One file of an archive.
struct WalFile {
  WalFileName name;
  FileExtent extent;
  bool in_pg_wal = false;  // where a server writes, and keeps old files under future names

  std::shared_ptr<RestoreCommand> restore_command;  // set if the file has to be fetched first

  bool partial() const { return name.kind == FileKind::kPartialSegment; }
  bool may_grow() const { return partial() || in_pg_wal; }
  FileExtent fetch() const;
  Input open() const { return Input(fetch(), partial()); }
};

// The WAL files that lie directly in one folder, kept small since there may be millions.
struct Listing {
  struct Entry {
    WalFileName name;
    std::uint32_t text_offset;
  };

  std::string folder;  // empty, or ends in a slash
  bool is_pg_wal = false;
  std::vector<Entry> entries;
  std::string texts;                // the names, each ended by a NUL
  std::vector<FileExtent> extents;  // one for each entry if the folder is inside a tar file

  std::shared_ptr<RestoreCommand> restore_command;  // set if the files are behind one

  // False for a name that is not WAL's.
  bool add(std::string_view name);
  WalFile file(const Entry& entry) const;
  // The folder, without the level of 16-digit names that some archivers add.
  std::string_view home() const;
};

using Listings = std::vector<std::shared_ptr<const Listing>>;

}  // namespace walsift
