// Finds the WAL files below a folder of a remote store, and then lists only where new ones can appear.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "storage/archive/listing.h"

namespace walsift {

class StoreTree {
 public:
  StoreTree(Store store, std::string root, StreamFilter decrypt);

  // `homes` are those of the cluster that is read, and `awaited` is where reading ended. It asks ever more
  // seldom while nothing comes. True if any file came or went.
  bool refresh(const std::set<std::string>& homes, std::optional<SegmentName> awaited);
  Listings listings() const;

 private:
  struct Folder {
    std::shared_ptr<const Listing> listing;  // in the order of the keys
    std::vector<std::string> children;
  };

  Folder scan(const std::string& key, const std::string& after) const;
  void walk(std::vector<std::string> keys);
  void walk_anew();
  void relist(const std::string& key, const std::string& after);
  void poll(const std::string& home, SegmentName from);
  void look_above(const std::string& home);
  std::map<std::string, SegmentName> last_segments(const std::set<std::string>& homes) const;

  Store store_;
  std::string root_;
  StreamFilter decrypt_;
  std::map<std::string, Folder> folders_;  // by key
  std::map<std::string, SegmentName> last_by_home_;
  bool changed_ = false, pruned_ = false;

  std::optional<SegmentName> awaited_;
  Backoff polls_{std::chrono::milliseconds(200), std::chrono::seconds(2)};
  Backoff looks_{std::chrono::seconds(2), std::chrono::seconds(30)};  // for new folders beside a home
  Backoff walks_{std::chrono::minutes(10), std::chrono::hours(1)};    // for all else, such as expiry
};

}  // namespace walsift
