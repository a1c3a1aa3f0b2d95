// The summary of one transaction.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "catalog/ddl_action.h"
#include "inspect/common/relation_names.h"

namespace walsift {

enum class Fate : std::uint8_t { kCommitted, kAborted, kPrepared, kOpen };

std::string_view outcome_name(Fate outcome);

struct RowCounts {
  std::uint64_t inserted = 0, updated = 0, deleted = 0;

  RowCounts& operator+=(const RowCounts& other) {
    inserted += other.inserted;
    updated += other.updated;
    deleted += other.deleted;
    return *this;
  }
};

// The rows that a transaction changed in one table, under one name.
struct TableRows {
  RelFile file;
  const RelationNames::Name* name = nullptr;  // null if it is not known
  RowCounts rows;

  std::string label() const;  // the name, else the file's numbers
};

// One thing that DDL did. Without a catalog, its object is a file.
struct Ddl {
  DdlAction action{};
  std::string_view kind;  // "table", "index", "schema", "file" and so on
  std::string name;
  std::string detail;
  bool loses_data = false;  // that a recovery can bring back
  Oid relation{};
  std::vector<RelationName> tables;  // that it concerns: its own, and that one's ancestors
  std::optional<RelFile> file;
  bool redefines = false;  // an alteration after which a column's name or type means something else
  bool drops_column = false;
  bool has_children = false;  // other tables inherit from it; known only if it loses data
};

// A top-level transaction, with the subtransactions that it kept.
struct Transaction {
  Xid xid{};
  Fate outcome = Fate::kOpen;
  bool partial = false;  // it may have begun before the WAL, so its figures are lower bounds
  std::optional<Lsn> first_lsn;
  // Of its commit, abort or PREPARE. One that a crash ended has the LSN where that shows, and no time.
  std::optional<Lsn> lsn;
  std::optional<Timestamp> time;
  std::int64_t min_duration = 0;  // in microseconds; WAL has no start time
  std::uint64_t size = 0;
  std::vector<Xid> subxids;
  std::optional<std::string> gid;  // if it was prepared

  Oid database_oid{};    // 0 if it changed no rows but those that all databases share
  std::string database;  // empty unless names are shown with their database
  std::vector<TableRows> tables;
  std::vector<Ddl> ddl;
  std::vector<TableRows> catalogs;  // the system catalogs that it changed

  // Of a committed one: a recovery that stops before this record shows none of its effects.
  Lsn stop_lsn;
  Timeline timeline = 0;

  bool has_ended() const { return outcome == Fate::kCommitted || outcome == Fate::kAborted; }
  // A name of its database's, as it is shown to people.
  std::string in_database(const std::string& name) const {
    return database.empty() ? name : database + "." + name;
  }
  std::string label(const TableRows& table) const;
  RowCounts total() const;
  bool ddl_loses_data() const;
  // Whether it committed a change that took rows or values away.
  bool loses_data() const;
};

}  // namespace walsift
