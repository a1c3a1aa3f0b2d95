// Names for a database's files that outlast a move to another tablespace.
#pragma once

#include <map>

#include "pg/ids.h"

namespace walsift {

// A relation's file as pg_class names it: within one database, and with tablespace 0 for the database's own.
// It stays the same when the whole database moves.
struct LocalFile {
  Oid tablespace{};
  Oid number{};

  auto operator<=>(const LocalFile&) const = default;
  std::uint64_t packed() const { return std::uint64_t{raw(tablespace)} << 32 | raw(number); }
};

// Where a database lies over time.
struct DatabaseLocation {
  struct Move {
    Oid from, to;
  };

  Oid database{};
  Oid tablespace{};           // while no move is known
  std::map<Lsn, Move> moves;  // ALTER DATABASE SET TABLESPACE
  // CREATE DATABASE may copy files and log none of them. Before each of these LSNs, the files that are now
  // this database's were that template's.
  std::map<Lsn, Oid> templates;

  Oid database_at(Lsn lsn) const {
    const auto copy = templates.upper_bound(lsn);
    return copy == templates.end() ? database : copy->second;
  }
  bool holds(const RelFile& file, Lsn lsn) const { return file.database == database_at(lsn); }

  Oid tablespace_at(Lsn lsn) const {
    if (moves.empty()) return tablespace;
    const auto next = moves.upper_bound(lsn);
    return next == moves.end() ? moves.rbegin()->second.to : next->second.from;
  }

  LocalFile local(const RelFile& file, Lsn lsn) const {
    return {file.tablespace == tablespace_at(lsn) ? Oid{} : file.tablespace, file.number};
  }
};

}  // namespace walsift

template <>
struct std::hash<walsift::LocalFile> {
  std::size_t operator()(const walsift::LocalFile& file) const noexcept { return file.packed(); }
};
