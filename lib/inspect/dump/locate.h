// Finds the WAL that pg_waldump's arguments mean.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inspect/dump/dump.h"
#include "storage/archive/archive.h"
#include "storage/archive/file_names.h"

namespace walsift {

// Which WAL to dump, as the command line says it.
struct WalRequest {
  std::string path;
  std::vector<std::string> operands;
  std::optional<Lsn> start, end;
  std::optional<Timeline> timeline;
  bool needs_other_segments = false;  // than those that the operands name
};

// Turns a request into paths, and then into a range. With STARTSEG or a start it keeps to pg_waldump's
// rules; without, it takes all the WAL on the way to the latest timeline.
class WalLocator {
 public:
  explicit WalLocator(WalRequest request);

  // Fills in the paths, and where a restore command should start.
  void find_files(ArchiveOptions& options) const;
  void set_range(const Archive& archive, DumpOptions& options) const;

 private:
  struct Bound {
    std::string operand;
    SegmentName name;
  };

  std::vector<std::string> candidate_folders() const;
  std::vector<std::string> files_between_bounds(const std::string& folder) const;
  void set_segment_range(const Archive& archive, RangeOptions& range) const;
  Lineage lineage_for_start(const Archive& archive, Lsn start) const;

  WalRequest request_;
  std::vector<Bound> bounds_;  // STARTSEG and ENDSEG, as far as the operands are those
  bool plain_names_ = false;   // with no suffix
};

}  // namespace walsift
