// A position of an export up to which ClickHouse has every commit.
#pragma once

#include <deque>
#include <set>

#include "sink/compare/copy_table.h"
#include "sink/export/manifest_reader.h"

namespace walsift {

// A ledger counts entries, and only a checkpoint's last entry stands for a position. So this takes the
// export's latest checkpoint, and waits until every ledger has got there, for as long as a load is running.
class LoadedPosition {
 public:
  // Throws if ClickHouse was not loaded from this folder.
  LoadedPosition(const Folder& folder, std::deque<CopyServer>& servers);

  // As of that checkpoint, without its entries.
  const Manifest& manifest() const { return manifest_; }
  const ResumePoint& point() const { return point_; }
  std::uint64_t last_entry() const { return last_entry_; }
  // The table has entries that no load is sending.
  bool is_waiting(Oid table) const { return waiting_.contains(table); }

  // Reads the checkpoints since, and returns the position of the last.
  Lsn refresh();
  // Whether one of those has done more to the table than to add rows.
  bool has_step(Oid table) const { return stepped_.contains(table); }

 private:
  void take_checkpoint();
  std::uint64_t read_ledgers(std::deque<CopyServer>& servers);
  void await_ledgers(std::deque<CopyServer>& servers);

  Folder folder_;
  ManifestReader reader_;
  Manifest manifest_;
  ResumePoint point_;
  std::uint64_t last_entry_ = 0;
  std::uint32_t last_chain_ = 0;
  std::set<Oid> waiting_, stepped_;
};

}  // namespace walsift
