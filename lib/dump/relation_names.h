#pragma once

#include <span>
#include <string>
#include <unordered_map>

#include "catalog/file_names.h"
#include "rmgr/packed.h"

namespace walsift {

// The names that files had over a range of WAL, ready to print, and which of them `--table` chooses.
class RelationNames {
 public:
  struct Name {
    std::string relation;  // with its schema
    std::string table;     // the one that an index or a TOAST table serves, else the same
    std::string printable;
    bool chosen = false;
  };

  RelationNames(Snapshot snapshot, const WalSource& wal, Lsn start, Lsn end);

  // Chooses the relations that match a pattern, and the indexes and TOAST tables that serve them. Throws
  // for a pattern that matches nothing.
  void choose(const std::string& pattern);

  // Null if the file's name is not known.
  const Name* find(const RelFile& file, Lsn lsn) const {
    const FileName* const found = files_.find(file, lsn);
    return found != nullptr ? &names_.find(found)->second : nullptr;
  }

  // Whether the record changes, creates, truncates or drops a chosen file.
  bool touches_chosen(const Record& record) const;

  Oid database() const { return files_.database(); }
  const std::string& database_name() const { return database_name_; }
  const std::optional<Doubt>& doubt() const { return files_.doubt(); }

 private:
  std::string database_name_;
  FileNames files_;
  std::unordered_map<const FileName*, Name> names_;
};

// The files that a record creates, truncates or drops. It has no block for these.
Packed<RelFile> files_managed_by(const Record& record);

}  // namespace walsift
