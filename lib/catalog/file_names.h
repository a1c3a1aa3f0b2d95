#pragma once

#include <unordered_map>
#include <vector>

#include "catalog/roll.h"

namespace walsift {

// In UTF-8.
struct RelationName {
  std::string schema;
  std::string name;

  bool operator==(const RelationName&) const = default;
  std::string qualified() const { return schema + "." + name; }
};

// What a file held. While a rewrite fills a new file, that counts as the file which it will replace.
struct FileName {
  Oid relation{};
  char kind = 0;  // relkind
  RelationName name;
  // The table that an index or a TOAST table serves; for any other relation, itself.
  Oid table{};
  RelationName table_name;

  bool operator==(const FileName&) const = default;
};

// The names that the files of one database had over a range of WAL.
class FileNames {
 public:
  // Costs a pass over the range, and over the WAL between it and the snapshot. Damage only ends the pass.
  FileNames(Snapshot snapshot, const WalSource& wal, Lsn start, Lsn end);

  // Null for another database's file, one whose making was rolled back, and one that missing WAL hides.
  // Safe to call from several threads.
  const FileName* find(const RelFile& file, Lsn lsn) const;
  // Every name that `find` can give.
  std::vector<const FileName*> all() const;

  Oid database() const { return placement_.database; }
  // Set if WAL is missing, so that some files go without their names.
  const std::optional<Doubt>& doubt() const { return doubt_; }

 private:
  class Recorder;
  struct Period {
    Lsn start;
    FileName name;
  };

  Placement placement_;
  std::unordered_map<LocalFile, std::vector<Period>> periods_;
  std::optional<Doubt> doubt_;
};

}  // namespace walsift
