// Explores an archive that cannot be listed.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "storage/archive/lineage.h"
#include "storage/archive/listing.h"
#include "storage/archive/restore_command.h"
#include "storage/archive/segment_runs.h"

namespace walsift {

// The files behind a restore command. It cannot list them, so they are found by probing outwards from the
// files and history that are known: a number of fetches that grows with the logarithm of the archive's size.
// A probe that misses proves nothing, so before a listing is given out, those that it rests on are proven.
class RemoteArchive {
 public:
  RemoteArchive(const std::string& command, const Patience& patience);

  // One segment to begin with, for when there is no local one. Throws if none is found.
  Listings find_anchor(const std::vector<SegmentName>& named, std::optional<Lsn> near);
  void discover(const Listings& known, std::uint32_t segment_size, std::optional<Lsn> near);
  // Asks for a new timeline, and for the segment at which reading ended, ever more seldom while nothing
  // comes. A failure is told, and left to a later call. True if the listing has changed.
  bool refresh(std::optional<SegmentName> awaited);
  // A run of segments may have holes that no probe has hit.
  std::shared_ptr<const Listing> listing() const { return listing_; }

 private:
  using Names = RestoreCommand::Names;
  // The files whose absence the listing would rest on.
  struct Questions {
    Names edges, beyond;
  };

  std::string name_of(Timeline timeline, std::uint64_t segment) const;
  std::uint64_t number_of(SegmentName name) const { return name.begin(segment_size_).value / segment_size_; }
  std::uint64_t floor_of(Timeline timeline) const;
  bool is_listed(Timeline timeline, std::uint64_t segment) const;
  bool has(const std::string& name);
  std::uint64_t edge(Timeline timeline, std::uint64_t from, std::uint64_t bound);
  void take(const std::string& name);
  void take_history(Timeline timeline);
  std::vector<SegmentName> guess_anchors(std::optional<Lsn> near);
  void seed_from(const Listings& known, std::optional<Lsn> near);

  Names missing_histories() const;
  Questions questions() const;
  void ask_about_runs(Timeline timeline, Questions& questions) const;
  void climb(Timeline timeline, std::uint64_t from, std::uint64_t bound, Names& names) const;
  std::optional<std::string> find_more();
  void note_growth(std::uint64_t oddities_before);
  std::optional<SegmentName> after_tip() const;
  std::shared_ptr<Listing> empty_listing() const;
  void publish();

  void poll(SegmentName awaited);
  void look_around(SegmentName awaited);

  std::shared_ptr<RestoreCommand> command_;
  std::uint32_t segment_size_ = 0;
  std::map<Timeline, Lineage> histories_;  // one is empty if its file makes no sense
  std::map<Timeline, SegmentRuns> segments_;
  std::map<Timeline, std::set<std::uint64_t>> seeds_;  // segments that there is reason to expect
  std::set<std::string> missed_;                       // during discovery
  Timeline earliest_ = 1, latest_ = 1;
  unsigned growths_ = 0;  // of the tip during discovery, with no sign of trouble in between
  std::shared_ptr<const Listing> listing_;

  Backoff polls_{std::chrono::milliseconds(200), std::chrono::seconds(5)};
  Backoff looks_{std::chrono::seconds(2), std::chrono::seconds(30)};  // each costs a segment's download
  std::optional<SegmentName> awaited_;
  std::size_t look_count_ = 0;
  bool unpublished_ = false, failing_ = false;
};

}  // namespace walsift
