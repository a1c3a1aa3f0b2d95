#include "redo/values/value_index.h"

#include <algorithm>
#include <utility>

namespace walsift {
namespace {

constexpr std::size_t kBucketOverhead = 128;
constexpr std::size_t kBucketsListed = 256;

}  // namespace

ValueIndex::Bucket& ValueIndex::edit(BucketKey key) {
  Cached& bucket = cached(key);
  bucket.is_edited = true;
  return bucket.extents;
}

ValueIndex::Cached& ValueIndex::fetch(BucketKey key) {
  if (last_ != nullptr) {
    Cached& left = std::exchange(last_, nullptr)->second;
    memory_ -= left.memory;
    memory_ += left.memory = kBucketOverhead + left.extents.capacity() * sizeof(ChunkExtent);
  }
  if (memory_ > budget_) {
    flush();
    cache_.clear();
    memory_ = 0;
  }
  auto found = cache_.find(key);
  if (found == cache_.end()) {
    Bucket extents;
    database_.read(key, [&](Bytes content) {
      for (; content.size() >= sizeof(ChunkExtent); content = content.subspan(sizeof(ChunkExtent)))
        extents.push_back(load<ChunkExtent>(content.data()));
    });
    found = cache_.emplace(key, Cached{std::move(extents)}).first;
  }
  last_ = &*found;
  return found->second;
}

void ValueIndex::for_each_between(BucketKey first, std::int64_t last, const Visitor& visit) {
  while (true) {
    std::vector<std::int64_t> numbers = database_.numbers(first, last, kBucketsListed);
    const std::int64_t end = numbers.size() == kBucketsListed ? numbers.back() : last;
    for (auto at = cache_.lower_bound(first); at != cache_.end() && at->first <= BucketKey{first.file, end};
         ++at)
      numbers.push_back(at->first.number);
    std::ranges::sort(numbers);
    numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
    for (const std::int64_t number : numbers) visit({first.file, number});
    if (end == last) return;
    first.number = end + 1;
  }
}

void ValueIndex::flush() {
  for (auto& [key, bucket] : cache_) {
    if (!bucket.is_edited) continue;
    const Bucket& extents = bucket.extents;
    Lsn logged;
    for (const ChunkExtent& extent : extents) logged = std::max(logged, extent.logged);
    if (!extents.empty() || database_.exists()) {
      database_.write(
          key, {reinterpret_cast<const std::uint8_t*>(extents.data()), extents.size() * sizeof(ChunkExtent)},
          logged);
    }
    bucket.is_edited = false;
  }
}

}  // namespace walsift
