// All the places that the user has named, local or remote, and the WAL files in them. Of a backup tool's
// repository only the folders of its WAL count.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "storage/archive/folder_tree.h"
#include "storage/archive/store_tree.h"

namespace walsift {

class Repository;

class WalPlaces {
 public:
  WalPlaces(const std::vector<std::string>& paths, const std::string& key_file, const Patience& patience);

  // True if any file came or went. A follower is told of a failure, and a later call tries again.
  bool refresh(const std::set<std::string>& homes, std::optional<SegmentName> awaited);
  Listings listings() const;
  const std::vector<std::shared_ptr<Repository>>& repositories() const { return repositories_; }

 private:
  bool refresh_local();

  Patience patience_;
  Alarm unlistable_{patience_};
  std::vector<std::shared_ptr<Repository>> repositories_;
  std::unique_ptr<FolderTree> local_;
  std::vector<StoreTree> remote_;
};

}  // namespace walsift
