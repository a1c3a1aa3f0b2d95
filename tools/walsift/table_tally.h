// What a run has published of each table, and what of that ClickHouse still lacks.
#pragma once

#include <deque>
#include <map>

#include "metrics.h"
#include "sink/export/folder.h"
#include "sink/export/manifest.h"

namespace walsift {

// Times are Unix times, and 0 stands for none.
class TableTally {
 public:
  // Entries that the folder has now are an earlier run's.
  TableTally(Folder folder, bool is_loaded);

  // Takes the entries of a checkpoint, and logs its steps. None is of a commit before `oldest_commit`.
  void take_checkpoint(const Manifest& manifest, double oldest_commit);
  // Takes the tables' names and states.
  void take_tables(const Manifest& manifest);
  // ClickHouse has the entries up to this one.
  void set_loaded(std::uint64_t entry);

  std::uint64_t last_entry() const { return last_entry_; }
  std::uint64_t loaded_entry() const { return loaded_.value_or(0); }
  std::size_t tables_set_aside() const;
  // The time of the oldest commit that is published but not loaded, and when that was published.
  std::pair<double, double> oldest_waiting() const;
  void add_metrics(const std::map<Oid, std::uint64_t>& rows, std::vector<Metric>& metrics) const;

 private:
  struct Waiting {
    std::uint64_t entry = 0;
    double committed = 0, published = 0;
  };
  struct Tally {
    std::string name;  // empty once it has left the export
    bool is_set_aside = false;
    Lsn lsn;
    std::deque<Waiting> waiting;
  };

  void take_earlier_entries(const Manifest& manifest);

  const Folder folder_;
  const bool is_loaded_;
  const double began_ = unix_now();
  std::uint64_t last_entry_ = 0;
  std::uint64_t earlier_ = 0;  // the last of an earlier run's entries, until it is known which of them wait
  std::optional<std::uint64_t> loaded_;
  std::map<Oid, Tally> tables_;
};

}  // namespace walsift
