// Chooses among the clusters that share an archive.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "storage/archive/folder_survey.h"

namespace walsift {

// A cluster that has WAL in an archive.
struct ArchivedCluster {
  ClusterIdentity identity;
  Lsn begin, end;  // of its segments
  std::set<std::string> folders;
  std::optional<ClusterIdentity> successor;  // the next to archive to the same place, as after pg_upgrade
};

// How to choose among several clusters, if the user has named none.
struct ClusterHints {
  // The system identifier of the snapshot, backup or saved state. Called only if there is a choice.
  std::function<std::optional<std::uint64_t>()> source;
  bool any = false;  // the caller will open each in turn
  // Told if the archive has earlier or later WAL that may be meant as well.
  std::function<void(const std::string&)> on_note;
};

std::string cluster_name(const ClusterIdentity& identity);  // system 7723465984896388788 (PostgreSQL 17)

// Tells the files of one cluster from those of others in the same repository.
class ClusterChoice {
 public:
  // Throws if there are segments, and none can be read.
  explicit ClusterChoice(const Listings& listings);

  void survey(const Listings& listings, std::optional<std::uint64_t> favoured = {});
  std::vector<ArchivedCluster> clusters() const;  // oldest first

  // Takes the one that is named, or else the source's, or of successive clusters the one that holds `near`,
  // or the newest. Throws if that leaves several, or none.
  void choose(const Listings& listings, std::optional<std::uint64_t> system_id, const ClusterHints& hints,
              std::optional<Lsn> near);
  // Before `choose`, that of any one. It has no major if there is no segment.
  const ClusterIdentity& identity() const { return identity_; }

  Listings select(const Listings& listings);
  // The history files that the last `select` left out of a folder which the chosen cluster shares.
  const std::set<Timeline>& foreign_histories() const { return foreign_histories_; }

 private:
  // The empty one stands for the files behind a restore command.
  using Home = std::optional<std::string>;

  void identify_without_headers(const Listings& listings);
  std::optional<ArchivedCluster> find(std::uint64_t system_id) const;
  void choose_newest(const ClusterHints& hints, std::optional<Lsn> near);
  std::shared_ptr<const Listing> own_part(const Listing& listing, const FolderSurvey& survey);
  [[noreturn]] void ask_which(const std::string& cause) const;

  ClusterIdentity identity_;
  std::map<Home, FolderSurvey> homes_;
  std::optional<Error> obstacle_;
  std::set<Timeline> foreign_histories_;
};

}  // namespace walsift
