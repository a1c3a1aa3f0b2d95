// Reads what the source held at an export's position, and what it has changed since.
#pragma once

#include "sink/compare/live_source.h"
#include "sink/compare/table_check.h"
#include "sink/export/export.h"
#include "sink/export/first_images.h"

namespace walsift {

// A table in one pass.
struct Look {
  std::vector<const Table*> relations;  // that hold its rows
  std::optional<ComparedLayout> layout;
  std::deque<CopyTable> shards;
  std::optional<TableCheck> check;  // none if its rows are not wanted

  bool has_moved_on = false;  // it was altered, emptied or reloaded after the position, so nothing holds
  std::string failure;
  bool is_hopeless = false;  // another look would fail too
};

class SourcePass {
 public:
  using Looks = std::map<Oid, Look>;
  using Progress = std::function<void(std::uint64_t, std::uint64_t)>;

  // `options` go on from the position, with the export's selection.
  SourcePass(Archive& archive, DecodeOptions options, TableFilter filter, ThreadPool& pool, Looks& looks);

  // The moment of the rows: the position, unless the backup ends later.
  Lsn find_backup_moment();
  // How far the WAL reaches, up to `end`.
  Lsn readable_end(Lsn end);

  // With `undoes`, the rows that follow are of a later moment than the position.
  void read_changes(Lsn end, bool undoes);
  void read_backup(Lsn moment, const Progress& progress);
  void read_server(LiveSource& server);

 private:
  Look* open_look(Oid root);
  RowHasher hasher(std::function<void(TableCheck&, const HashedRows&)> take);
  DecodeOptions for_open_looks();
  bool has_backup_for_values();

  Archive& archive_;
  const DecodeOptions options_;
  const TableFilter filter_;
  ThreadPool& pool_;
  Looks& looks_;
  std::optional<bool> has_backup_for_values_;
};

}  // namespace walsift
