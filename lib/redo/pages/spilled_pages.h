// The pages that lie on disk, and their index, which goes to disk as well. The index is a list of sorted
// leaves, so less than a byte for each page has to stay in memory.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "base/spill_file.h"
#include "redo/database_location.h"

namespace walsift {

struct PageKey {
  LocalFile file;
  std::uint32_t block = 0;

  auto operator<=>(const PageKey&) const = default;
};

class SpilledPages {
 public:
  // `budget` is for the leaves of the index.
  explicit SpilledPages(std::size_t budget);

  // The page must not be here yet.
  void put(PageKey key, Lsn changed, Bytes page);
  bool contains(PageKey key);
  // Returns whether it is here.
  bool read(PageKey key, Buffer& page);
  // Moves the page out, and says when it was last changed.
  std::optional<Lsn> take(PageKey key, Buffer& page);

  void forget(LocalFile file);
  // Returns whether there were any.
  bool forget_unchanged_since(Lsn lsn);

  std::size_t memory() const;

 private:
  struct Entry {
    PageKey key;
    std::uint32_t size = 0;
    std::uint64_t offset = 0;
    Lsn changed;
  };
  struct Leaf {
    std::vector<Entry> entries;  // by key; empty while it is stored
    SpillFile::Extent stored;
  };
  // By the lowest key that belongs in each. The first has the lowest of all, and never goes.
  using Leaves = std::map<PageKey, Leaf>;

  Leaves::iterator leaf_of(PageKey key) { return std::prev(leaves_.upper_bound(key)); }
  std::vector<Entry>& load(Leaves::iterator leaf);
  void store_oldest_leaves();
  bool forget_if(Leaves::iterator leaf, Leaves::iterator end, auto&& is_unwanted);

  std::size_t max_loaded_;
  Leaves leaves_;
  std::deque<PageKey> loaded_;  // the oldest first; some of these leaves may be gone
  SpillFile file_;
  Buffer scratch_;
};

}  // namespace walsift
