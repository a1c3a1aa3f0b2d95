// Checks every cluster of an archive.
#pragma once

#include <optional>
#include <vector>

#include "inspect/verify/findings.h"

namespace walsift {

struct VerifyOptions {
  // Its timeline is that of each cluster that has one of this number.
  HealthOptions health;
  std::optional<double> max_age;  // in seconds
  bool finds_last_write = false;  // also without `max_age`
  bool reads_backups = false;
  std::vector<std::string> backup_paths;  // besides those of a repository
};

struct ClusterReport : VerifyReport {
  ArchivedCluster cluster;
  std::optional<Timestamp> last_write;  // the newest time that its WAL holds, if asked for

  std::size_t restorable_backups() const;
};

// What `walsift verify` says of an archive.
struct Verification {
  std::vector<ClusterReport> clusters;  // oldest first

  std::size_t count(Severity severity) const;
};

// Judges each cluster in the archive, or the one that `archive` names.
Verification verify_clusters(ArchiveOptions archive, const VerifyOptions& options, ThreadPool& pool);

}  // namespace walsift
