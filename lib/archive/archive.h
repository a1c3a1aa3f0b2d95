#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pg/ids.h"
#include "pg/major.h"

namespace walsift {

// What the long page header of every segment of one cluster says.
struct ClusterIdentity {
  std::uint64_t system_id = 0;
  const Major* major = nullptr;
  std::uint32_t segment_size = 0;
};

// One path through the tree of timelines.
struct Lineage {
  struct Branch {
    Timeline timeline;
    Lsn begin;
  };
  std::vector<Branch> branches;  // oldest first; the first begins at 0/0

  Timeline tip() const { return branches.back().timeline; }
  Timeline timeline_at(Lsn lsn) const;
  // The first LSN at which the two differ; kMaxLsn if they are the same.
  Lsn fork_from(const Lineage& other) const;
};

struct ArchiveOptions {
  std::vector<std::string> paths;
  std::string restore_command;
  // Chooses among several clusters in one repository.
  std::optional<std::uint64_t> system_id;
};

// The WAL files of one cluster, however they are laid out. Files are only read, and can be read again.
// Const members may be called from any thread.
class Archive {
 public:
  explicit Archive(const ArchiveOptions& options);
  ~Archive();

  const ClusterIdentity& identity() const;

  // The path to `timeline`, or to the latest one.
  Lineage lineage(std::optional<Timeline> timeline) const;

  // The first byte of the lineage's first segment, and the byte after its last one.
  Lsn begin(const Lineage& lineage) const;
  Lsn end(const Lineage& lineage) const;
  // The first byte of the unbroken run of segments that leads up to `lsn`.
  Lsn unbroken_since(const Lineage& lineage, Lsn lsn) const;

  // The 24-digit name of the segment that holds `lsn`, whether or not it is here.
  std::string segment_name(const Lineage& lineage, Lsn lsn) const;

  // Looks for files that have appeared since.
  void refresh();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace walsift
