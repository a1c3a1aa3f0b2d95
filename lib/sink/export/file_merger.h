// Keeps the files of an export that follows few.
#pragma once

#include <chrono>
#include <functional>

#include "sink/columnar/file_format.h"
#include "sink/export/folder.h"
#include "sink/export/manifest.h"
#include "sink/export/merge_plan.h"

namespace walsift {

// A merged file takes the name and the entry of its last member, before the others are removed. So at every
// moment a table's folder has each row at least once, and who takes files as they come misses none.
//
// A small Parquet file also has an alias: a hard link whose content never changes, and which stays for some
// time after the merge. So whoever has read the manifest can go on to read what it listed.
class FileMerger {
 public:
  using Warn = std::function<void(const std::string&)>;

  // Staged files, with the entries that they are for.
  struct Round {
    std::vector<Entry> entries;
    std::map<std::string, File> locks;  // of the tables' folders, by which readers hold merges off
  };

  FileMerger(Folder folder, Warn warn) : folder_(std::move(folder)), warn_(std::move(warn)) {}

  // For staged batches that are about to be listed.
  void give_aliases(std::span<Entry> entries) const;
  // Has `commit` take the merges that are due, in no more than a fifth of the time.
  void run(const Manifest& manifest, const std::function<void(std::vector<Entry>)>& commit);

 private:
  using Clock = std::chrono::steady_clock;

  Round stage(const Manifest& manifest);
  std::optional<Entry> write_merged(const Merge& merge, const FileFormat& format, bool syncs);
  std::optional<std::string> read_member(const Entry& member);
  void remove_old_aliases(const Manifest& manifest);

  const Folder folder_;
  const Warn warn_;
  MergeLimits limits_;
  Clock::time_point next_round_, next_sweep_;
};

// Gives the merged files their names, has `list` write the manifest, and removes the other members. After a
// crash it can be done again.
void publish_merged(const Folder& folder, std::span<const Entry> merged, const std::function<void()>& list);

// As Manifest::chain, but also for a batch that a later one has taken in.
std::uint32_t chain_at(const Folder& folder, const Manifest& manifest, std::uint64_t number);

}  // namespace walsift
