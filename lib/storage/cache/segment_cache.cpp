#include "storage/cache/segment_cache.h"

#include "storage/cache/cache_folder.h"

namespace walsift {
namespace {

std::size_t memory_of(const std::string& key, const std::string& content) {
  constexpr std::size_t kOverhead = 200;
  return key.size() + content.size() + kOverhead;
}

}  // namespace

SegmentCache::Content SegmentCache::find(const CacheKey& key) {
  if (Content content = recall(key.text)) return content;
  if (folder_.empty() || !key.lasting) return nullptr;
  std::optional<std::string> stored = read_cache_entry(folder_, key.text);
  if (!stored) return nullptr;
  Content content = std::make_shared<const std::string>(std::move(*stored));
  remember(key.text, content);
  return content;
}

void SegmentCache::keep(const CacheKey& key, std::string content) {
  if (!folder_.empty() && key.lasting) write_cache_entry(folder_, key.text, content, limits_.disk);
  remember(key.text, std::make_shared<const std::string>(std::move(content)));
}

SegmentCache::Content SegmentCache::recall(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

void SegmentCache::remember(const std::string& key, const Content& content) {
  const std::lock_guard lock(mutex_);
  const auto forget = [&](Entries::iterator entry) {
    memory_ -= memory_of(entry->first, *entry->second);
    by_key_.erase(entry->first);
    entries_.erase(entry);
  };
  if (const auto found = by_key_.find(key); found != by_key_.end()) forget(found->second);
  entries_.emplace_front(key, content);
  by_key_.emplace(entries_.front().first, entries_.begin());
  memory_ += memory_of(key, *content);
  while (memory_ > limits_.memory) forget(std::prev(entries_.end()));
}

}  // namespace walsift
