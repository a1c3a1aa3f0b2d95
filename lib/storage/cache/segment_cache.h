// Keeps what was worked out from segments: the latest in memory, and more in a folder that runs share.
// It is only a cache. An entry comes back whole or not at all, and no failure of the folder is an error.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

namespace walsift {

// Names the very files that an entry is made from.
struct CacheKey {
  std::string text;
  bool lasting = true;  // false if a later run could not tell those files from others

  bool operator==(const CacheKey&) const = default;
};

struct CacheLimits {
  std::size_t memory = std::size_t{8} << 20;
  std::uint64_t disk = std::uint64_t{1} << 30;
};

// Any thread may use it.
class SegmentCache {
 public:
  using Content = std::shared_ptr<const std::string>;

  // The folder is made when it is first needed. With none, entries last only as long as this object.
  explicit SegmentCache(std::string folder, CacheLimits limits = {})
      : folder_(std::move(folder)), limits_(limits) {}

  // Null if there is none.
  Content find(const CacheKey& key);
  void keep(const CacheKey& key, std::string content);

 private:
  using Entries = std::list<std::pair<std::string, Content>>;

  Content recall(const std::string& key);
  void remember(const std::string& key, const Content& content);

  std::string folder_;
  CacheLimits limits_;
  std::mutex mutex_;
  Entries entries_;  // the one that was used last comes first
  std::unordered_map<std::string_view, Entries::iterator> by_key_;
  std::size_t memory_ = 0;
};

}  // namespace walsift
