#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <set>

#include "archive/lineage.h"
#include "archive/listing.h"

namespace walsift {

// The files behind a restore command. It cannot list them, so they are found by probing outwards from the
// files and history that are known: a number of fetches that grows with the logarithm of the archive's size.
class RemoteArchive {
 public:
  explicit RemoteArchive(const std::string& command);

  // One segment to begin with, for when there is no local one. Throws if none is found.
  Listings find_anchor(const std::vector<SegmentName>& named, std::optional<Lsn> near);
  void discover(const Listings& known, std::uint32_t segment_size);
  // Asks for what would come next, a few times a second at most. True if anything has come.
  bool refresh();
  std::shared_ptr<const Listing> listing() const;

 private:
  // By segment number, both included. There may be holes.
  struct Span {
    std::uint64_t first, last;
  };

  bool has(Timeline timeline, std::uint64_t segment) const;
  std::uint64_t edge(Timeline timeline, std::uint64_t from, std::uint64_t bound) const;
  void explore(Timeline timeline, const std::set<std::uint64_t>& seeds);
  bool find_histories(Timeline from, Timeline patience);
  std::map<Timeline, std::set<std::uint64_t>> forks() const;

  std::shared_ptr<RestoreCommand> command_;
  std::uint32_t segment_size_ = 0;
  std::map<Timeline, Lineage> histories_;  // one is empty if its file makes no sense
  std::map<Timeline, Span> spans_;
  Timeline latest_ = 1;
  std::chrono::steady_clock::time_point refreshed_;
};

}  // namespace walsift
