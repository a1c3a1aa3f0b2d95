// Keeps the files of an export that follows few.
#pragma once

#include <chrono>
#include <functional>

#include "sink/columnar/file_format.h"
#include "sink/export/file_growth.h"
#include "sink/export/folder.h"
#include "sink/export/manifest.h"
#include "sink/export/merge_plan.h"

namespace walsift {

// A table's folder only ever gains files, in the order of their entries. No way of replacing them is safe:
// readers such as DuckDB pass over a name that goes between their listing and their stat, and a program that
// takes each new file would get rows again.
//
// So small batches are merged before they get there. Until then they are recent: the manifest lists them, and
// they lie in a folder of their own. A Parquet file stays there for some time after it was merged, so that
// whoever has read the manifest can go on to read what it listed.
class FileMerger {
 public:
  using Warn = std::function<void(const std::string&)>;
  // Takes the entries of staged files, and puts them in the place of their members.
  using Commit = std::function<void(std::vector<Entry>)>;

  // The recent batches that an earlier run has left are due at once.
  FileMerger(Folder folder, const Manifest& manifest, FileAge age, Warn warn);

  // Chooses the recent ones among the entries of a checkpoint, which may have none.
  void hold_back(std::span<Entry> added);
  // Makes the merges that are due, in no more than a fifth of the time.
  void run(const Commit& commit);
  // Leaves no batch recent.
  void finish(const Commit& commit);

 private:
  using Clock = std::chrono::steady_clock;

  struct Round {
    std::vector<Entry> entries;
    std::vector<std::string> replaced;  // paths
  };

  void note_recent_batches();
  bool merge_once(MergeLimits::Unloaded beside_a_loader, const Commit& commit);
  Round stage(std::span<const Merge> merges);
  Entry stage_alone(const Entry& member) const;
  std::optional<Entry> write_merged(const Merge& merge, bool syncs);
  std::optional<std::string> read_member(const Entry& member) const;
  void note_loss(const Entry& member, std::string_view what) const;
  bool is_parquet() const;
  void remove_replaced_files();

  const Folder folder_;
  const Manifest& manifest_;
  const Warn warn_;
  FileGrowth growth_;
  MergeLimits limits_;
  std::set<std::string> with_recent_;  // the folders of the tables that have such batches
  Clock::time_point next_round_, next_sweep_;
};

// The cause with which a table is asked for again.
inline constexpr std::string_view kLostBatch = "a recent batch of it is gone or damaged";

// Gives the staged files of merged batches their names, for good. After a crash it can be done again.
void publish_merged(const Folder& folder, std::span<const Entry> merged);

// As Manifest::chain, but also for a batch that a later one has taken in.
std::uint32_t chain_at(const Folder& folder, const Manifest& manifest, std::uint64_t number);

}  // namespace walsift
