// The WAL files of one cluster, wherever they lie.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "storage/archive/awaited.h"
#include "storage/archive/clusters.h"
#include "storage/archive/fault.h"
#include "storage/archive/lineage.h"
#include "storage/archive/listing.h"

namespace walsift {

class Repository;

class SegmentCache;

struct ArchiveOptions {
  std::vector<std::string> paths;  // or URLs of S3
  std::string restore_command;
  // Holds the key of an encrypted repository, in place of its tool's own variable.
  std::string key_file;
  // Chooses among several clusters in one repository.
  std::optional<std::uint64_t> system_id;
  // A restore command cannot list its files. With no path at all, the search for them starts here.
  std::optional<Lsn> near;
  ClusterHints hints;
  Patience patience;
  std::string cache_folder;  // where the index is kept between runs; empty to keep it in memory only
};

// The files that hold one segment of a lineage.
struct SegmentFiles {
  std::vector<WalFile> copies;  // the best first; none if the segment is missing
  Lsn limit = kMaxLsn;          // where a parent timeline's file that stands in leaves the lineage
};

// The WAL files of one cluster, however they are laid out. Files are only read, and can be read again.
// Const members may be called from any thread.
class Archive {
 public:
  explicit Archive(const ArchiveOptions& options);
  // For one of several runs that share the files, each on its own thread. It lists what `leader` does, as of
  // its own last `refresh`, and asks no store itself.
  Archive(const Archive& leader, const std::atomic<bool>& stop);
  ~Archive();

  const ClusterIdentity& identity() const;
  // All that have WAL here, this one included, oldest first.
  std::vector<ArchivedCluster> clusters() const;
  // The history files of other clusters that share a folder with this one.
  std::set<Timeline> foreign_histories() const;
  // Why it is no use to wait for more WAL, if another cluster has taken this one's place.
  std::optional<Error> succession() const;

  // Those of the paths that a backup tool keeps.
  const std::vector<std::shared_ptr<Repository>>& repositories() const;

  // The path to `timeline`, or to the latest one.
  Lineage lineage(std::optional<Timeline> timeline) const;
  // Those that have a segment or a history file, in rising order.
  std::vector<Timeline> timelines() const;
  // Nothing if there is no such file; an Error if it is unusable.
  std::optional<History> history(Timeline timeline) const;

  // The first byte of the lineage's first segment, and the byte after its last one. Files that a server
  // keeps for future use do not count.
  Lsn begin(const Lineage& lineage) const;
  Lsn end(const Lineage& lineage) const;
  // The first byte of the unbroken run of segments that leads up to `lsn`.
  Lsn unbroken_since(const Lineage& lineage, Lsn lsn) const;
  // The first byte of the first segment that begins at or after `lsn` and has a file.
  std::optional<Lsn> next_segment(const Lineage& lineage, Lsn lsn) const;
  // The same for the last segment that begins before `lsn`.
  std::optional<Lsn> previous_segment(const Lineage& lineage, Lsn lsn) const;

  // The 24-digit name of the segment that holds `lsn`, whether or not it is here.
  std::string segment_name(const Lineage& lineage, Lsn lsn) const;
  SegmentFiles find_segment(const Lineage& lineage, Lsn lsn) const;
  // Whether the segment at `lsn` has only files that are blank or recycled, as a server prepares them.
  bool is_unwritten(const Lineage& lineage, Lsn lsn) const;
  std::vector<WalFile> backup_history_files() const;

  // Looks for files that have appeared since; cheap enough to poll. True if any came or went. A follower is
  // told of a failure, and a later call tries again.
  bool refresh();
  // Rises whenever that has found news.
  std::uint64_t listing() const;
  // If runs share the files: a plain copy of a segment that could else only be read whole.
  std::optional<FileExtent> unpacked(const WalFile& file) const;
  const Patience& patience() const;
  AwaitedSegment& awaited() const;
  SegmentCache& cache() const;

 private:
  struct State;
  struct View;
  std::shared_ptr<State> state_;
  std::unique_ptr<View> view_;
};

}  // namespace walsift
