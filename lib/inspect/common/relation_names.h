// The names that files and databases had over a range of WAL, for the commands that work on records.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>

#include "catalog/cluster/cluster_history.h"
#include "catalog/history/file_names.h"
#include "pg/record/packed.h"
#include "rows/cluster/database_choice.h"
#include "rows/decode.h"
#include "rows/filter/table_entry.h"
#include "rows/source/landmark.h"

namespace walsift {

// The names are ready to print, and know whether a table pattern has chosen them.
class RelationNames {
 public:
  struct Name {
    std::string relation;  // with its schema
    std::string table;     // the one that an index or a TOAST table serves, else the same
    std::string printable;
    bool chosen = false;
    const FileName* file = nullptr;
    bool excluded = false;
  };

  struct Database {
    DatabaseLife life;
    bool is_shown = false;  // its name stands before its tables', unless it is the only one that has any
    std::optional<FileNames> files;
    std::optional<Doubt> doubt;  // set if WAL is missing, so that some files go without their names
    mutable std::atomic<bool> has_lacked_a_name = false;
  };

  // Gets each database's catalog at `start`, and its history.
  using HistoryVisitor = std::function<void(const Catalog&, const CatalogHistory&, Lsn start)>;

  // Unless `databases` spans several, it is the one that `source` stands for. Damage only ends the pass over
  // the range that this costs.
  RelationNames(const SourceOptions& source, const DatabaseChoice& databases, const WalSource& wal, Lsn start,
                Lsn end, const HistoryVisitor& visit = {});

  // Chooses the relations that match a pattern, and their partitions, indexes and TOAST tables. False if
  // there are none.
  bool choose(const TablePattern& pattern) { return mark(pattern, &Name::chosen); }
  bool exclude(const TablePattern& pattern) { return mark(pattern, &Name::excluded); }
  // What to say of a pattern that matched nothing.
  UsageError mismatch(const TablePattern& pattern) const;
  [[noreturn]] void reject(const TablePattern& pattern) const { throw mismatch(pattern); }

  // Null if the file's name is not known. Safe to call from several threads.
  const Name* find(const RelFile& file, Lsn lsn) const;

  // Whether the record changes, creates, truncates or drops a chosen file.
  bool touches_chosen(const Record& record) const;

  // Null if nothing is known of it.
  const Database* database(Oid oid, Lsn lsn) const;
  bool has_catalog_of(Oid oid, Lsn lsn) const;
  bool source_has_database(const std::string& name) const;
  // Whether a command for one database has to be told which.
  bool spans_databases() const { return spans_databases_; }
  // For the names and patterns that match no database, while others do.
  const std::vector<UsageError>& unmatched_databases() const { return unmatched_databases_; }

  const Landmarks& landmarks() const { return landmarks_; }
  bool may_lack_names() const;
  // Set if WAL is missing, and that may be why `find` has lacked a name.
  std::optional<Doubt> doubt() const;

 private:
  class Reading;

  bool mark(const TablePattern& pattern, bool Name::* flag);

  Landmarks landmarks_;
  std::vector<std::unique_ptr<Database>> databases_;  // by oid, and then by age
  bool spans_databases_ = false;
  std::vector<UsageError> unmatched_databases_;
  std::unordered_map<const FileName*, Name> names_;
};

// A --table that is only a name or a pattern. Throws a UsageError for any other.
TablePattern parse_table_pattern(const std::string& text);
bool matches_any(const TablePattern& pattern, std::span<const RelationName> names);

std::string file_text(const RelFile& file);  // 1663/5/16384
std::optional<RelFile> parse_file(std::string_view text);

// The files that a record creates, truncates or drops. It has no block for these.
Packed<RelFile> files_managed_by(const Record& record);

}  // namespace walsift
