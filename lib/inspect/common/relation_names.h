#pragma once

#include <atomic>
#include <span>
#include <string>
#include <unordered_map>

#include "catalog/history/file_names.h"
#include "pg/record/packed.h"
#include "rows/decode.h"
#include "rows/filter/table_entry.h"
#include "rows/source/landmark.h"

namespace walsift {

// The names that files had over a range of WAL, ready to print, and which of them `--table` chooses.
class RelationNames {
 public:
  struct Name {
    std::string relation;  // with its schema
    std::string table;     // the one that an index or a TOAST table serves, else the same
    std::string printable;
    bool chosen = false;
    const FileName* file = nullptr;
  };

  RelationNames(const SourceOptions& source, const WalSource& wal, Lsn start, Lsn end,
                CatalogWatcher* watcher = nullptr);

  // Chooses the relations that match a pattern, and their partitions, indexes and TOAST tables. False if
  // there are none.
  bool choose(const TablePattern& pattern);
  // What to say of a pattern that matched nothing.
  UsageError mismatch(const TablePattern& pattern) const;
  [[noreturn]] void reject(const TablePattern& pattern) const { throw mismatch(pattern); }

  // Null if the file's name is not known.
  const Name* find(const RelFile& file, Lsn lsn) const {
    const FileName* const found = files_.find(file, lsn);
    if (found != nullptr) return &names_.find(found)->second;
    if (file.database == database() && !missed_->load(std::memory_order_relaxed)) *missed_ = true;
    return nullptr;
  }

  // Whether the record changes, creates, truncates or drops a chosen file.
  bool touches_chosen(const Record& record) const;

  Oid database() const { return files_.database(); }
  const std::string& database_name() const { return files_.database_name(); }
  const Landmarks& landmarks() const { return landmarks_; }
  bool may_lack_names() const { return files_.doubt().has_value(); }
  // Set if WAL is missing, and that may be why `find` has lacked a name.
  std::optional<Doubt> doubt() const { return *missed_ ? files_.doubt() : std::nullopt; }

 private:
  Landmarks landmarks_;
  FileNames files_;
  std::unordered_map<const FileName*, Name> names_;
  std::unique_ptr<std::atomic<bool>> missed_ = std::make_unique<std::atomic<bool>>();
};

// A --table that is only a name or a pattern. Throws a UsageError for any other.
TablePattern parse_table_pattern(const std::string& text);
bool matches_any(const TablePattern& pattern, std::span<const RelationName> names);

std::string file_text(const RelFile& file);  // 1663/5/16384
std::optional<RelFile> parse_file(std::string_view text);

// The files that a record creates, truncates or drops. It has no block for these.
Packed<RelFile> files_managed_by(const Record& record);

}  // namespace walsift
