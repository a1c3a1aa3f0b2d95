// Finds the WAL files under some local paths, and notices when they change.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "storage/archive/listing.h"

namespace walsift {

class FolderTree {
 public:
  struct Root {
    std::string path;  // ends in a slash
    StreamFilter decrypt;
  };

  // Each of the paths must exist. The roots are folders that may come later.
  FolderTree(const std::vector<std::string>& paths, std::vector<Root> roots);

  // Costs one stat for each folder that has not changed. True if any has.
  bool refresh();
  Listings listings() const;

 private:
  struct Folder {
    std::int64_t modified = 0;
    bool settled = false;  // a further change would give another time
    std::shared_ptr<const Listing> listing;
    std::vector<std::string> children, tars;
  };
  using Visited = std::set<std::pair<std::uint64_t, std::uint64_t>>;

  void add_tar(const std::string& path);
  void add_tars_in_folders();
  bool visit(const std::string& path, const Root& root, std::map<std::string, Folder>& before,
             Visited& visited);
  static Folder scan(const std::string& path, const Root& root);

  std::vector<Root> roots_;
  std::map<std::string, Folder> folders_;
  Listings fixed_;
};

}  // namespace walsift
