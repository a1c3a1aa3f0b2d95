// The WAL files that were found, wherever they lie.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "storage/archive/file_names.h"
#include "storage/io/input.h"
#include "storage/io/object_store.h"
#include "storage/io/patience.h"

namespace walsift {

// One file of an archive.
struct WalFile {
  WalFileName name;
  FileExtent extent;       // of a remote file, only the path
  bool in_pg_wal = false;  // where a server writes, and keeps old files under future names

  Store store;           // null for a local file
  StreamFilter decrypt;  // empty if it is not encrypted
  std::string version;   // of a remote file, if its store can list: changes whenever the content may have

  bool partial() const { return name.kind == FileKind::kPartialSegment; }
  bool may_grow() const { return partial() || in_pg_wal; }
  bool is_remote() const { return store != nullptr; }
  // If not, and it is not compressed either, any part of it can be read from the extent of `open`.
  bool must_be_read_whole() const { return is_remote() || decrypt || !sha1().empty(); }
  // Of its content, if its name has one.
  std::string_view sha1() const;

  // Decrypted and inflated.
  Input open() const;
  std::string read_small(std::size_t limit) const;
  // Has a remote store begin to fetch it, and returns at once.
  void prefetch() const;
};

// The WAL files that lie directly in one folder, kept small since there may be millions.
struct Listing {
  struct Entry {
    WalFileName name;
    std::uint32_t text_offset;
  };

  std::string folder;  // a path or URL; empty, or ends in a slash
  bool is_pg_wal = false;
  std::vector<Entry> entries;
  std::string texts;                // the name and the version of each, both ended by a NUL
  std::vector<FileExtent> extents;  // one for each entry if the folder is inside a tar file

  Store store;
  StreamFilter decrypt;
  // The store cannot list, so the entries are inferred from probes, and some may not exist.
  bool is_inferred = false;

  // False for a name that is not WAL's.
  bool add(std::string_view name, std::string_view version = {});
  std::string_view name_of(const Entry& entry) const { return &texts[entry.text_offset]; }
  std::string_view version_of(const Entry& entry) const;
  WalFile file(const Entry& entry) const;
  // The folder, without the level of 16-digit names that some archivers add.
  std::string_view home() const;
};

using Listings = std::vector<std::shared_ptr<const Listing>>;

bool has_segments(const Listings& listings);

// These hold files with the names of segments that are unchecked, rejected, or not WAL at all.
bool is_skipped_folder(std::string_view name);
bool has_pg_wal_name(std::string_view folder);

}  // namespace walsift
