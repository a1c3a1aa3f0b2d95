// What a pass over a whole archive has seen.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "storage/archive/archive.h"

namespace walsift {

struct CommitMark {
  Lsn lsn;
  Timestamp time = 0;
};

struct Tally {
  std::uint64_t records = 0, commits = 0;
  CommitMark first, last;  // if there are commits

  void add(const Tally& later);
  std::optional<CommitMark> last_commit() const { return commits == 0 ? std::nullopt : std::optional(last); }
};

// A record that bears on recovery.
struct Milestone {
  enum class Kind : std::uint64_t { kMinimalLevel, kRaisedLevel, kPageImagesOff, kBackupEnd, kPromotion };

  Kind kind;
  Lsn lsn;
  std::int64_t value = 0;  // a backup's start, or a promotion's time
};

// The records that start in a range which no segment boundary, fork, fault or drop of wal_level
// interrupts.
struct UnbrokenRange {
  Lsn begin, end;
  Lsn last_record;  // 0/0 if none starts here
  Tally tally;
  std::vector<Milestone> milestones;
  bool whole = true;  // neither a fault nor the end of the WAL touches it
};

struct WalBreak {
  WalError error;
  Lsn reached;  // how far a recovery gets
  std::optional<Lsn> resumes;
  bool is_misnamed = false;  // the segment is whole, but only in a .partial file
};

// One lineage, from where it leaves those that were read before it.
struct BranchHealth {
  Lineage lineage;
  Lsn fork;            // 0/0 if it shares nothing with them
  Timeline rival = 0;  // the timeline that those follow from the fork on
  Lsn begin, end;      // of the WAL that was read
  std::vector<UnbrokenRange> stretches;
  std::vector<WalBreak> breaks;
  std::optional<WalError> ending;
  std::map<Lsn, WalError> flaws;  // of files, by their first byte
};

struct HealthOptions {
  std::optional<Timeline> timeline;  // the intended lineage
  std::string cache_path;
  Lsn start;  // of earlier WAL, only the last segment is read
};

// What one pass over all of an archive's timelines found.
struct ArchiveHealth {
  ClusterIdentity identity;
  bool timeline_was_named = false;
  std::vector<BranchHealth> branches;  // the intended lineage first
  std::map<Timeline, History> histories;
  std::set<Timeline> bad_histories;  // absent or unusable
  Timeline latest = 0;               // where `latest` leads a recovery that begins in the oldest WAL
  std::uint64_t segments = 0, cached_segments = 0;

  const Lineage& intended() const { return branches.front().lineage; }
  // The intended lineage, and those of later timelines that were written to no earlier than it was: a server
  // may have moved on to one since the timeline was named.
  std::vector<Lineage> live_lineages() const;
  Lineage lineage_of(Timeline timeline) const;
  Tally total() const;

  // These put a lineage together from the branches that cover it. Bounds must be those of stretches.
  Tally tally(const Lineage& lineage, Lsn from, Lsn until) const;
  std::optional<CommitMark> last_commit_before(const Lineage& lineage, Lsn lsn) const {
    return tally(lineage, Lsn{}, lsn).last_commit();
  }
  std::vector<Milestone> milestones(const Lineage& lineage) const;
  // The first break that keeps a recovery which starts at `from` from going on.
  const WalBreak* next_break(const Lineage& lineage, Lsn from) const;
  // Where the lineage's WAL begins and ends; nothing if the archive has none of it.
  std::optional<std::pair<Lsn, Lsn>> extent(const Lineage& lineage) const;
};

// Whether the place `lsn` of `lineage` is part of one of `others`.
bool lies_on_any(const std::vector<Lineage>& others, const Lineage& lineage, Lsn lsn);

class HealthCache;

// Checks every record, page header, link and file, going on past damage.
ArchiveHealth examine_archive(const Archive& archive, const HealthOptions& options, ThreadPool& pool);
// The same, with a cache that serves several clusters, and that the caller saves.
ArchiveHealth examine_archive(const Archive& archive, const HealthOptions& options, HealthCache& cache,
                              ThreadPool& pool);

}  // namespace walsift
