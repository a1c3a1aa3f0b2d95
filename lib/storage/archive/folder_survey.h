// Sorts the files of a folder by cluster.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "storage/archive/segment_start.h"

namespace walsift {

// Finds out which clusters' WAL one folder holds, from the headers of a few files.
//
// After pg_upgrade a folder has two tenants, each with segment names of its own. A cluster whose files lie
// among or next to another's, and do not begin a history, has written over them. It is no tenant: its files
// count as the other's, where a reader meets them as damage.
class FolderSurvey {
 public:
  struct Tenant {
    ClusterIdentity identity;
    Lsn begin, end;  // of its segments, on all timelines
  };

  // `favoured` is a tenant even if it has only written over another's files.
  void update(const Listings& listings, std::optional<std::uint64_t> favoured);

  const std::vector<Tenant>& tenants() const { return tenants_; }  // by their first segments
  bool is_mixed() const { return is_mixed_; }                      // files of several clusters were seen
  const std::optional<Error>& obstacle() const { return obstacle_; }
  // For a folder with several tenants.
  bool belongs_to(const ClusterIdentity& tenant, const Listing& listing, const Listing::Entry& entry) const;

 private:
  struct Candidate {
    const Listing* listing;
    const Listing::Entry* entry;

    SegmentName name() const { return entry->name.segment; }
    WalFile file() const { return listing->file(*entry); }
  };
  using Candidates = std::span<const Candidate>;

  struct Sighting {
    std::optional<ClusterIdentity> identity;
    bool is_absent = false;  // a restore command's list has holes
  };

  // Files of one timeline, of which the first and the last are of one cluster.
  struct Run {
    ClusterIdentity identity;
    SegmentName first, last;
    Candidates files;
    std::size_t tenant = 0;

    Lsn begin() const { return first.begin(identity.segment_size); }
    Lsn end() const { return last.begin(identity.segment_size) + identity.segment_size; }
  };

  const Sighting& look_at(const Candidate& file);
  std::optional<ClusterIdentity> common_to_the_ends(Candidates files);
  std::optional<ClusterIdentity> poll(Candidates files, const std::set<std::uint64_t>& favoured);
  void settle(const std::optional<ClusterIdentity>& owner, Candidates files);

  const Candidate* readable_near(const Candidate* from, Candidates among);
  void bisect(const Candidate* low, const Candidate* high, std::vector<Run>& runs);
  void add_runs(Candidates timeline);
  bool stands_apart(const Run& run, const Run& earlier, Lsn earlier_end) const;
  void divide(Candidates files, const std::set<std::uint64_t>& favoured);
  void take_in_unreadable(Run& run, Candidates files);

  std::size_t tenant_at(Lsn lsn) const;
  bool owns_history(const ClusterIdentity& tenant, const WalFile& file) const;

  std::map<std::string, Sighting> seen_, seen_before_;  // by path
  std::vector<Run> runs_;                               // their `files` last only through an update
  std::vector<Tenant> tenants_;
  bool is_mixed_ = false;
  std::optional<Error> obstacle_;
};

}  // namespace walsift
